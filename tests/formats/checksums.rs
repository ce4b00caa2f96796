//! Compressed data whose checksum is wrong, out of reach, or followed by something.

use std::io::Write;

use flate2::write::GzEncoder;

use super::datasets::{LEVELS, bytes};
use super::*;

const COUNT: usize = 20_000;

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// The same grids as a `.npy` stack and as JSON Lines.
fn jobs() -> [Vec<u8>; 2] {
    let mut random = fastrand::Rng::with_seed(1);
    let cells: Vec<_> = (0..COUNT * 16).map(|_| random.i8(..)).collect();
    let lines: String = cells.chunks(16).map(|row| format!("[{row:?}]\n")).collect();
    [
        npy::file("|i1", false, &[COUNT, 1, 16], bytemuck::cast_slice(&cells)),
        lines.into(),
    ]
}

#[test]
fn data_that_ends_in_zeros_is_blamed_and_its_answers_are_unverified() {
    for job in jobs() {
        for (mut packed, what) in [
            (gzip(&job), "the gzip data is"),
            (zstd(&job), "the zstd data is"),
        ] {
            assert_eq!(read(&packed).iter().flatten().count(), COUNT);
            let half = packed.len() / 2;
            packed[half..].fill(0);
            let mut found = read(packed);
            let error = found.pop().unwrap().unwrap_err();
            let before = found.len();
            assert!(before > 0 && error.unverified == before as u64, "{error}");
            assert!(error.message.starts_with(what), "{error}");
            assert!(
                error
                    .message
                    .ends_with(&format!("unverified (the {before} before this)"))
            );
        }
    }
}

#[test]
fn a_reader_is_believed_only_if_the_checksum_is_right() {
    let array = npy::file("|i1", false, &[1, 1], &[0]);
    let followed = [&array[..], b"x"].concat();
    let of_text = npy::file("<U1", false, &[1, 1], &[0; 4]);
    for (content, cause) in [
        (followed, "followed by bytes"),
        (of_text, "the array's type"),
    ] {
        let mut packed = gzip(&[content, vec![b'x'; 1 << 20]].concat());
        let error = read(&packed).pop().unwrap().unwrap_err();
        assert!(
            error.message.contains(cause) && error.unverified == 0,
            "{error}"
        );

        let checksum = packed.len() - 8;
        packed[checksum] ^= 1;
        let error = read(&packed).pop().unwrap().unwrap_err();
        assert!(
            error.message.starts_with("the gzip data is damaged"),
            "{error}"
        );
    }
}

#[test]
fn zeros_may_follow_gzip_but_not_lie_between_its_members() {
    let members = bytes("members.jsonl.gz");
    for zeros in [1, 9, 512, 200_000] {
        let padded = [members.clone(), vec![0; zeros]].concat();
        assert_eq!(answers(reader(&padded, Options::default())), LEVELS);
        let found = read([padded, members.clone()].concat());
        assert!(matches!(&found[3..], [Err(error)] if error.message.contains("a gap of zeros")));
    }
}
