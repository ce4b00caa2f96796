//! Parquet inputs for a job.

use std::{fs, sync::Arc};

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::{properties::WriterProperties, writer::SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use crate::support::Grid;

pub const DATASETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/datasets");
pub const GROUP_ROWS: usize = 100;

/// Row groups of 100 grids, uncompressed, with each grid as JSON text.
pub fn parquet(grids: &[Grid]) -> Vec<u8> {
    let schema = parse_message_type("message levels { required binary grid (UTF8); }").unwrap();
    let plain = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .build();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::new(plain)).unwrap();
    for grids in grids.chunks(GROUP_ROWS) {
        let texts: Vec<_> = grids
            .iter()
            .map(|it| ByteArray::from(&*format!("{it:?}")))
            .collect();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<ByteArrayType>()
            .write_batch(&texts, None, None)
            .unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

/// The same, with a wrong length before the text of one grid.
pub fn damaged_from(grids: &[Grid], index: usize) -> Vec<u8> {
    let mut file = parquet(grids);
    let text = format!("{:?}", grids[index]);
    let at = memchr::memmem::find(&file, text.as_bytes()).unwrap();
    file[at - 4..at].fill(0x7F);
    file
}

/// A file that a real tool wrote.
pub fn dataset(name: &str) -> Vec<u8> {
    fs::read(format!("{DATASETS}/{name}")).unwrap()
}
