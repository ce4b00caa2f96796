//! The order in which a footer says that each column's minimum and maximum were found.
//!
//! For floats and Spark's timestamps, the library always declares orders that Parquet gained only
//! lately, and Polars 1.10 refuses a whole file for them. Every reader knows the order of the type.

use std::{fs::File, io, os::unix::fs::FileExt};

/// In Thrift's compact form, a union whose first field, `TYPE_ORDER`, holds an empty struct.
const TYPE_ORDER: [u8; 3] = [0x1C, 0, 0];
/// The orders are last in the footer. Its stop byte, its length and the magic bytes follow them.
const BYTES_AFTER: u64 = 1 + 4 + 4;

/// Changes every order in a finished file, which has so many leaf `columns`, to that of the type.
pub fn declare_type_order(file: &File, columns: usize) -> io::Result<()> {
    let mut orders = vec![TYPE_ORDER; columns];
    let start = file.metadata()?.len() - BYTES_AFTER - orders.as_flattened().len() as u64;
    file.read_exact_at(orders.as_flattened_mut(), start)?;
    let is_an_order = |bytes: &[u8; 3]| matches!(bytes, [0x1C | 0x2C | 0x3C, 0, 0]);
    if !orders.iter().all(is_an_order) {
        return Err(io::Error::other("the footer does not end with its orders"));
    }
    orders.fill(TYPE_ORDER);
    file.write_all_at(orders.as_flattened(), start)
}
