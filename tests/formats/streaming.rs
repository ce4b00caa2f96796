use std::io::{self, Read};

use dungeon_solver::formats::MAX_BYTES;

use super::*;

/// Where a slow pipe would keep the reader waiting, this fails.
struct Silence;

impl Read for Silence {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("would wait"))
    }
}

struct Forever(&'static [u8], usize);

impl Read for Forever {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.0[self.1..]).read(buffer)?;
        self.1 = (self.1 + count) % self.0.len();
        Ok(count)
    }
}

#[test]
fn an_entry_comes_out_without_waiting_for_more_input() {
    let utf16: Vec<_> = "\u{FEFF}[[1]]\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let stack = npy::file("|i1", false, &[9, 1, 1], &[1, 2]);
    let inputs: &[(&[u8], usize)] = &[
        (b"[[1]]\n", 1),
        (b"[[1]]\r", 1),
        (b"[]\n", 1),
        (b"\n{\"grid\":[[1]]}\n[[1,x]]\nnonsense\n", 3),
        (b"{\"grid\":oops}\n", 1),
        (b"nonsense\n[[1]]\n", 2),
        // Only the third line shows that the first does not go on in the second.
        (b"{\"grid\":[[1,\n{\"grid\":[[1]]}\n[[1]]\n", 3),
        (b"id,grid\na,\"[[1]]\"\n", 1),
        (b"[{\"grid\":[[1]]}", 1),
        (b"[[[1]], [[2]]", 2),
        (&utf16, 1),
        (&stack, 2),
    ];
    for &(input, count) in inputs {
        let reader = Reader::new(
            Cursor::new(input.to_vec()).chain(Silence),
            Options::default(),
        );
        let found: Vec<_> = reader.map(|entry| entry.is_ok()).collect();
        let mut expected = vec![true; count];
        expected.push(false);
        assert_eq!(found, expected, "{}", input.escape_ascii());
    }
}

#[test]
fn an_endless_input_is_read_only_as_far_as_it_is_used() {
    let stack = npy::file("|i1", false, &[1 << 40, 1, 1], &[]);
    let inputs: [(&[u8], &[u8]); 5] = [
        (b"", b"[[1]]\n"),
        (b"id,grid\n", b"a,[[1]]\n"),
        (b"[", b"[[1]],"),
        (b"[", b"{\"grid\":[[1]]},"),
        (&stack, b"\x01"),
    ];
    for (head, item) in inputs {
        let input = Cursor::new(head.to_vec()).chain(Forever(item, 0));
        let mut reader = Reader::new(input, Options::default());
        for entry in reader.by_ref().take(50_000) {
            assert_eq!(outcome(entry.unwrap()), Ok(grid(&[[1]])));
        }
        let used = (head.len() + 50_000 * item.len()) as u64;
        assert!((used - 1..used + 100_000).contains(&reader.bytes_read()));
    }
}

#[test]
fn a_line_over_the_limit_is_one_error_and_reading_goes_on() {
    let line = io::repeat(b'1').take(MAX_BYTES as u64 + 1000);
    let found = outcomes(Reader::new(line.chain(&b"\n[[7]]"[..]), Options::default()));
    let [Err(error), Ok(next)] = &found[..] else {
        panic!("{found:?}")
    };
    assert_eq!(
        described(error),
        "LIMIT_EXCEEDED 1:1 the line is longer than the limit of 256 MiB"
    );
    assert_eq!(*next, grid(&[[7]]));
}

#[test]
fn an_endless_text_is_refused() {
    let input = b"1,2\n".chain(io::repeat(b'1'));
    let found = outcomes(Reader::new(input, Options::default()));
    assert!(matches!(&found[..], [Err(error)] if error.reason.as_str() == "LIMIT_EXCEEDED"));
}

#[cfg(unix)]
#[test]
fn a_pipe_can_be_opened_by_its_path_and_a_folder_cannot() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (source, mut sink) = io::pipe().unwrap();
    sink.write_all(&npy::file("|i1", true, &[2, 1], &[5, 6]))
        .unwrap();
    let path = format!("/dev/fd/{}", source.as_raw_fd());
    let reader = open_file(path.as_ref(), Options::default()).unwrap();
    drop(sink);
    assert_eq!(outcomes(reader), [Ok(grid(&[[5], [6]]))]);
    assert!(open_file("/".as_ref(), Options::default()).is_err());
}
