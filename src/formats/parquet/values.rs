//! The values of a column, which the library decodes, as cells or as text.

use std::{borrow::Cow, sync::Arc};

use chrono::DateTime;
use half::f16;
use parquet::column::reader::{ColumnReader::*, ColumnReaderImpl, get_column_reader};
use parquet::{data_type::DataType, errors::Result, schema::types::ColumnDescriptor};

use super::schema::{DAY, Meaning, SECOND};
use super::{error::damaged, pages::Queue};
use Stored::{Bytes, Float, Integer, Julian};

/// One value, as the file stores it.
enum Stored<'a> {
    /// With its width in bits.
    Integer(i64, u32),
    Float(f64),
    /// Spark's timestamp: the nanoseconds of the day in two halves, then the Julian day.
    Julian(&'a [u32]),
    Bytes(&'a [u8]),
}

/// The values that were read last, whatever their physical type.
pub trait Values: Send {
    /// Decodes the next places, and adds their levels to `definitions`.
    fn read(&mut self, places: usize, definitions: &mut Vec<i16>) -> Result<()>;
    /// Adds all the values to `cells`, and says whether every one came out exact.
    fn cast_into(&self, cells: &mut Vec<i32>) -> bool;
    /// One of the values, as people write it.
    fn text(&self, index: usize) -> Option<Cow<'_, [u8]>>;
}

pub fn new(column: &ColumnDescriptor, pages: Queue, meaning: Meaning) -> Result<Box<dyn Values>> {
    // To the library the column has no lists, and each place is a record.
    let leaf = column.self_type_ptr();
    let path = column.path().clone();
    let flat = Arc::new(ColumnDescriptor::new(leaf, column.max_def_level(), 0, path));
    Ok(match get_column_reader(flat, Box::new(pages)) {
        Int32ColumnReader(reader) => typed(reader, meaning, |&it| Integer(it.into(), 32)),
        Int64ColumnReader(reader) => typed(reader, meaning, |&it| Integer(it, 64)),
        Int96ColumnReader(reader) => typed(reader, meaning, |it| Julian(it.data())),
        FloatColumnReader(reader) => typed(reader, meaning, |&it| Float(it.into())),
        DoubleColumnReader(reader) => typed(reader, meaning, |&it| Float(it)),
        ByteArrayColumnReader(reader) => typed(reader, meaning, |it| Bytes(it.data())),
        FixedLenByteArrayColumnReader(reader) => typed(reader, meaning, |it| Bytes(it.data())),
        BoolColumnReader(_) => return Err(damaged("a column's two types do not agree")),
    })
}

struct Typed<T: DataType, View> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
    meaning: Meaning,
    view: View,
}

fn typed<T: DataType>(
    reader: ColumnReaderImpl<T>,
    meaning: Meaning,
    view: impl Fn(&T::T) -> Stored<'_> + Send + 'static,
) -> Box<dyn Values> {
    Box::new(Typed {
        reader,
        values: Vec::new(),
        meaning,
        view,
    })
}

impl<T: DataType, View: Fn(&T::T) -> Stored<'_> + Send> Values for Typed<T, View> {
    fn read(&mut self, places: usize, definitions: &mut Vec<i16>) -> Result<()> {
        self.values.clear();
        self.reader
            .read_records(places, Some(definitions), None, &mut self.values)
            .map(drop)
    }

    fn cast_into(&self, cells: &mut Vec<i32>) -> bool {
        let (offset, width) = match self.meaning {
            Meaning::Number => (1 << 31, 32),
            // An unsigned value with its top bit set is stored as a negative one.
            Meaning::Unsigned => (0, 31),
            _ => return false,
        };
        let wholes = self.values.iter().map(|value| match (self.view)(value) {
            Integer(value, _) => value,
            Float(value) if f64::from(value as i32) == value => (value as i32).into(),
            _ => i64::MAX,
        });
        // Neither loop leaves early, so both are vectorised.
        cells.extend(wholes.clone().map(|value| value as i32));
        wholes.fold(0, |bits, value| bits | value.wrapping_add(offset)) >> width == 0
    }

    fn text(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        let text = match ((self.view)(self.values.get(index)?), self.meaning) {
            (Integer(value, bits), Meaning::Unsigned) => {
                i128::from(value).rem_euclid(1 << bits).to_string()
            }
            (Integer(value, _), meaning) => integer(value.into(), meaning),
            (Julian(parts), meaning) => {
                let [low, high, day] = [0, 1, 2].map(|at| i128::from(parts[at]));
                integer((day - 2_440_588) * DAY + (high << 32 | low), meaning)
            }
            (Float(value), _) => value.to_string(),
            (Bytes([first, rest @ ..]), meaning @ Meaning::Decimal(_)) => {
                let append = |sum: i128, &byte| sum.saturating_mul(256) | i128::from(byte);
                integer(
                    rest.iter().fold(first.cast_signed().into(), append),
                    meaning,
                )
            }
            (Bytes(&[low, high]), Meaning::Float16) => {
                f16::from_le_bytes([low, high]).to_f64().to_string()
            }
            (Bytes(bytes), Meaning::Uuid) => hex(bytes, &[4, 6, 8, 10]),
            (Bytes(bytes), Meaning::Bytes) => hex(bytes, &[]),
            (Bytes(bytes), _) => return Some(bytes.into()),
        };
        Some(text.into_bytes().into())
    }
}

pub fn hex(bytes: &[u8], dashes: &[usize]) -> String {
    let dash = |at| if dashes.contains(&at) { "-" } else { "" };
    bytes
        .iter()
        .enumerate()
        .map(|(at, byte)| format!("{}{byte:02x}", dash(at)))
        .collect()
}

/// Writes what a stored integer stands for.
fn integer(value: i128, meaning: Meaning) -> String {
    match meaning {
        Meaning::Decimal(scale @ 1..) => {
            let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" })
        }
        Meaning::Time(unit, format) => {
            let nanos = value * unit;
            let seconds = nanos.div_euclid(SECOND);
            let time = DateTime::from_timestamp(seconds as i64, nanos.rem_euclid(SECOND) as u32);
            time.map_or_else(|| value.to_string(), |time| time.format(format).to_string())
        }
        _ => value.to_string(),
    }
}
