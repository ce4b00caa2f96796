//! NumPy's `.npz`: a zip archive with a `.npy` file for each array.

use std::collections::HashMap;
use std::io::{self, Read};

use flate2::read::DeflateDecoder;
use rawzip::{
    CompressionMethod, ErrorKind, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveEntryWayfinder,
    ZipLocator,
};

use super::columns::{Columns, listed};
use super::entry::{Entries, json_string, until_error};
use super::error::{AmbiguousInput, BadCell, ReadError, corrupt, quote};
use super::file::InputFile;
use super::{Context, Stream, compressed, npy, npy::Origin, unsupported};

const WHAT: &str = "the zip archive";
/// Beside an array with one of these names, the others are about its grids. The first is preferred.
const USUAL_NAMES: [&str; 4] = ["grids", "grid", "dungeons", "dungeon"];

#[derive(Clone)]
struct Member {
    name: String,
    method: CompressionMethod,
    place: ZipArchiveEntryWayfinder,
}

/// The grids of the array that is named for them, or else of each array in turn.
pub fn read(file: InputFile, context: &Context) -> io::Result<Entries> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let length = file.length();
    let archive = ZipLocator::new().locate_in_reader(file, &mut buffer, length);
    let archive = archive.map_err(|(_, error)| corrupt_zip(error))?;
    let members = chosen(members(&archive, &mut buffer)?, &context.options.columns)?;
    Ok(Box::new(members.into_iter().flat_map(move |member| {
        // Damage to one array does not hide the next.
        until_error(member.grids(&archive)).map(move |entry| {
            let mut entry = entry?;
            if let Err(error) = entry.grid {
                // Any error but a bad cell is the whole array's.
                if error.reason != BadCell {
                    entry.id = Some(json_string(&member.name));
                }
                entry.grid = Err(error.within(format_args!("array {}", quote(&member.name))));
            }
            Ok(entry)
        })
    })))
}

fn members(archive: &ZipArchive<InputFile>, buffer: &mut [u8]) -> io::Result<Vec<Member>> {
    let mut entries = archive.entries(buffer);
    let mut members = Vec::new();
    while let Some(entry) = entries.next_entry().map_err(corrupt_zip)? {
        let name = entry.file_path().as_bytes().strip_suffix(b".npy");
        let name = String::from_utf8_lossy(name.ok_or_else(unsupported::workbook)?).into();
        members.push(Member {
            name,
            method: entry.compression_method(),
            place: entry.wayfinder(),
        });
    }
    // Without zip64, the count has only 16 bits.
    if members.len() as u16 != archive.entries_hint() as u16 {
        return Err(corrupt(
            WHAT,
            io::Error::other("its index has the wrong number of arrays"),
        ));
    }
    // An array that was written again keeps its first place and its last content, as in NumPy.
    let mut last: HashMap<_, _> = members.iter().map(|it| (&it.name, it.clone())).collect();
    Ok(members
        .iter()
        .filter_map(|member| last.remove(&member.name))
        .collect())
}

fn chosen(mut members: Vec<Member>, columns: &Columns) -> Result<Vec<Member>, ReadError> {
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    if ["format", "shape", "data"]
        .iter()
        .all(|name| names.contains(name))
    {
        let message = "this is a sparse matrix from SciPy; save the result of its toarray()";
        return Err(ReadError::malformed(message));
    }
    if let (Some(id), None) = (&columns.id, &columns.outer_id) {
        return Err(ReadError::malformed(format!(
            "an .npz file has no column {} of ids; leave out --id-column",
            quote(id)
        )));
    }
    let wanted = match columns.grid.as_deref() {
        Some(name) => vec![name],
        None => USUAL_NAMES.to_vec(),
    };
    for name in wanted {
        if let Some(place) = place_of(name, &names)? {
            return Ok(vec![members.swap_remove(place)]);
        }
    }
    match &columns.grid {
        Some(name) => Err(ReadError::malformed(format!(
            "there is no array {} among {}",
            quote(name),
            listed(&names)
        ))),
        None => Ok(members),
    }
}

/// Case matters only if it tells two arrays apart.
fn place_of(wanted: &str, names: &[&str]) -> Result<Option<usize>, ReadError> {
    if let Some(place) = names.iter().position(|&name| name == wanted) {
        return Ok(Some(place));
    }
    let mut places = (0..names.len()).filter(|&place| names[place].eq_ignore_ascii_case(wanted));
    let first = places.next();
    if places.next().is_some() {
        let message = format!(
            "there are several arrays named {} among {}; choose one with --grid-column",
            quote(wanted),
            listed(names)
        );
        return Err(ReadError::binary(AmbiguousInput, message));
    }
    Ok(first)
}

impl Member {
    fn grids(&self, archive: &ZipArchive<InputFile>) -> io::Result<Entries> {
        let entry = archive.get_entry(self.place).map_err(corrupt_zip)?;
        let file = archive.get_ref();
        let (start, end) = entry.compressed_data_range();
        let id = Some(json_string(&self.name));
        file.progress.set(start);
        let stored = || file.at(start).take(end - start);
        let data = file.progress.counting(stored());
        let data: Stream = match self.method {
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(data)),
            CompressionMethod::STORE if end - start <= npy::BLOCK_BYTES as u64 => Box::new(data),
            // A large array stays in the file, as in a `.npy`, once its checksum is found right.
            CompressionMethod::STORE => {
                let mut data = entry.verifying_reader(entry.reader());
                io::copy(&mut data, &mut io::sink()).map_err(|error| corrupt(WHAT, error))?;
                return Ok(npy::read(Origin::File(stored()), id));
            }
            method => {
                let message = format!("it is compressed with {method}; expected deflate or none");
                return Err(ReadError::malformed(message).into());
            }
        };
        let read = |data| Ok(npy::read(Origin::Pipe(data), id));
        compressed::limited(WHAT, entry.verifying_reader(data), read)
    }
}

fn corrupt_zip(error: rawzip::Error) -> io::Error {
    let error = match error.into_kind() {
        ErrorKind::IO(error) => error,
        // The index is the last thing in the file.
        ErrorKind::MissingEndOfCentralDirectory | ErrorKind::Eof => {
            io::ErrorKind::UnexpectedEof.into()
        }
        other => io::Error::other(other.to_string()),
    };
    corrupt(WHAT, error)
}
