//! Which columns of a Parquet file hold the grids and the ids, and how.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};
use serde_json::Value;

use super::Purpose;
use crate::formats::Columns;
use crate::formats::error::{ReadError, quote};

/// In nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

pub struct Schema {
    pub grid: Leaf,
    /// Nothing if the grids are JSON text.
    pub lists: Option<Lists>,
    pub ids: Option<Ids>,
}

#[derive(Clone, Copy)]
pub enum Ids {
    Column(Leaf),
    /// An index that pandas stored as a range, and not as a column.
    Range {
        start: i128,
        step: i128,
    },
}

/// A column of plain values, which may lie inside lists.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub index: usize,
    pub meaning: Meaning,
}

/// What a stored value stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// A signed integer or a float.
    Number,
    Unsigned,
    /// With this many digits after the point.
    Decimal(usize),
    Float16,
    Text,
    Uuid,
    Bytes,
    /// Units of so many nanoseconds since 1970 or since midnight, and how `strftime` writes them.
    Time(i128, &'static str),
}

/// The definition levels from which a grid has a row, and a row has a cell. One level less is an
/// empty list, and anything lower is a null.
#[derive(Clone, Copy)]
pub struct Lists {
    pub has_row: i16,
    pub has_cell: i16,
    /// The level of a cell that is not null.
    pub has_value: i16,
}

impl Schema {
    pub fn new(
        table: &FileMetaData,
        columns: &Columns,
        purpose: Purpose,
    ) -> Result<Self, ReadError> {
        let fields = table.schema().get_fields();
        let mut names: Vec<_> = fields.iter().map(|field| field.name()).collect();
        let is_id = |name: &str| name.eq_ignore_ascii_case(columns.id_name());
        let range = range_index(table, is_id).filter(|_| !names.iter().any(|name| is_id(name)));
        names.extend(range.map(|_| columns.id_name()));
        let (grid_at, id_at) = columns.find(&names)?;
        let blame = |at: usize, fault: &str| {
            ReadError::malformed(format!("the column {} {fault}", quote(names[at])))
        };

        let (grid, lists) = grids_in(table, grid_at).map_err(|fault| blame(grid_at, fault))?;
        let ids = match id_at {
            Some(at) if purpose == Purpose::Listing => {
                let advice = "take the ids from another column with --id-column, or keep every \
                              column with --output scored.parquet";
                let ids = ids_in(table, at, range);
                Some(ids.map_err(|fault| blame(at, &format!("{fault}; {advice}")))?)
            }
            _ => None,
        };
        Ok(Self { grid, lists, ids })
    }
}

/// The one leaf under a field of the table, and the levels of the lists that it lies in.
fn leaf_and_levels(table: &FileMetaData, field: usize) -> Option<(Leaf, Vec<i16>)> {
    let leaf = Leaf::of(table.schema_descr(), field)?;
    Some((leaf, list_levels(&table.schema().get_fields()[field])))
}

fn grids_in(table: &FileMetaData, field: usize) -> Result<(Leaf, Option<Lists>), &'static str> {
    let other = "does not hold lists of lists of numbers, or JSON text; see --grid-column";
    let (leaf, levels) = leaf_and_levels(table, field).ok_or(other)?;
    // pandas gives this type to a column with no rows, or with only nulls.
    let column = table.schema_descr().column(leaf.index);
    let holds_only_nulls = column.logical_type_ref() == Some(&LogicalType::Unknown);
    match levels[..] {
        [] if leaf.meaning == Meaning::Text || holds_only_nulls => Ok((leaf, None)),
        [has_row, has_cell] if leaf.meaning.is_number() => {
            let lists = Lists {
                has_row,
                has_cell,
                has_value: column.max_def_level(),
            };
            Ok((leaf, Some(lists)))
        }
        [_] => Err("holds tensors or other flat lists; write lists of rows instead"),
        _ => Err(other),
    }
}

/// The ids in a field, or in the pandas `range` that stands for it.
fn ids_in(
    table: &FileMetaData,
    field: usize,
    range: Option<[i128; 3]>,
) -> Result<Ids, &'static str> {
    let Some([start, stop, step]) = range else {
        return match leaf_and_levels(table, field) {
            Some((leaf, levels)) if levels.is_empty() => Ok(Ids::Column(leaf)),
            _ => Err("does not hold strings or numbers"),
        };
    };
    // A file with only some of the frame's rows still has the whole frame's range.
    let length = (stop - start + step - step.signum()).checked_div(step);
    if length != Some(table.num_rows().into()) {
        return Err("is a pandas index that does not fit the file's rows");
    }
    Ok(Ids::Range { start, step })
}

/// The start, stop and step of an index that pandas keeps only in its metadata.
fn range_index(table: &FileMetaData, is_wanted: impl Fn(&str) -> bool) -> Option<[i128; 3]> {
    let pandas = table
        .key_value_metadata()?
        .iter()
        .find(|pair| pair.key == "pandas")?;
    let pandas: Value = serde_json::from_str(pandas.value.as_ref()?).ok()?;
    let index = &pandas["index_columns"][0];
    let [start, stop, step] = ["start", "stop", "step"].map(|key| index[key].as_i64());
    is_wanted(index["name"].as_str()?).then_some([start?, stop?, step?].map(i128::from))
}

impl Leaf {
    /// The one leaf under a field of the table, if it has just one and of a known type.
    fn of(schema: &SchemaDescriptor, field: usize) -> Option<Self> {
        let is_under = |leaf: &usize| schema.get_column_root_idx(*leaf) == field;
        let mut leaves = (0..schema.num_columns()).filter(is_under);
        let index = leaves.next().filter(|_| leaves.next().is_none())?;
        Some(Self {
            index,
            meaning: Meaning::of(&schema.column(index))?,
        })
    }
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType::*;
        let time = |unit: &TimeUnit, format| match unit {
            TimeUnit::MILLIS => Self::Time(1_000_000, format),
            TimeUnit::MICROS => Self::Time(1000, format),
            TimeUnit::NANOS => Self::Time(1, format),
        };
        Some(match (column.converted_type(), column.logical_type_ref()) {
            (INT_8 | INT_16 | INT_32 | INT_64, _) => Self::Number,
            (UINT_8 | UINT_16 | UINT_32 | UINT_64, _) => Self::Unsigned,
            // That many digits fit 128 bits.
            (DECIMAL, _) if column.type_precision() <= 38 => {
                Self::Decimal(column.type_scale().try_into().ok()?)
            }
            (UTF8 | JSON | ENUM, _) => Self::Text,
            (_, Some(LogicalType::Float16)) => Self::Float16,
            (_, Some(LogicalType::Uuid)) => Self::Uuid,
            (DATE, _) => Self::Time(DAY, "%F"),
            (_, Some(LogicalType::Time(it))) => time(&it.unit, "%T%.f"),
            (_, Some(LogicalType::Timestamp(it))) => time(
                &it.unit,
                if it.is_adjusted_to_u_t_c {
                    "%FT%T%.fZ"
                } else {
                    "%FT%T%.f"
                },
            ),
            // Older writers give only these types, whose timestamps are always in UTC.
            (TIME_MILLIS, None) => time(&TimeUnit::MILLIS, "%T%.f"),
            (TIME_MICROS, None) => time(&TimeUnit::MICROS, "%T%.f"),
            (TIMESTAMP_MILLIS, None) => time(&TimeUnit::MILLIS, "%FT%T%.fZ"),
            (TIMESTAMP_MICROS, None) => time(&TimeUnit::MICROS, "%FT%T%.fZ"),
            (NONE, None | Some(LogicalType::Unknown)) => match column.physical_type() {
                Physical::INT96 => time(&TimeUnit::NANOS, "%FT%T%.f"),
                Physical::BYTE_ARRAY => Self::Text,
                Physical::FIXED_LEN_BYTE_ARRAY => Self::Bytes,
                Physical::BOOLEAN => return None,
                _ => Self::Number,
            },
            _ => return None,
        })
    }

    pub fn is_number(self) -> bool {
        matches!(
            self,
            Self::Number | Self::Unsigned | Self::Decimal(_) | Self::Float16
        )
    }
}

/// The definition level of each repeated field on the way down to the leaf. Writers differ in how
/// they name and wrap their lists, but not in this.
fn list_levels(mut field: &Type) -> Vec<i16> {
    let mut level = 0;
    let mut levels = Vec::new();
    loop {
        let repetition = field.get_basic_info().repetition();
        level += i16::from(repetition != Repetition::REQUIRED);
        if repetition == Repetition::REPEATED {
            levels.push(level);
        }
        match field.is_group().then(|| field.get_fields()) {
            Some([inner]) => field = inner,
            _ => return levels,
        }
    }
}
