//! Which columns of a Parquet file hold the grids and the ids, and how.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};
use serde_json::Value;

use crate::formats::Columns;
use crate::formats::error::{ReadError, quote};

/// In nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

pub struct Schema {
    pub grid: Leaf,
    /// Nothing if the grids are JSON text.
    pub lists: Option<Lists>,
    pub id: Option<Leaf>,
    /// The start and step of ids that pandas stored as a range, and not as a column.
    pub id_range: Option<[i128; 2]>,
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
    pub fn new(table: &FileMetaData, columns: &Columns) -> Result<Self, ReadError> {
        let fields = table.schema().get_fields();
        let mut names: Vec<_> = fields.iter().map(|field| field.name()).collect();
        let is_id = |name: &str| name.eq_ignore_ascii_case(columns.id_name());
        let range = range_index(table, is_id).filter(|_| !names.iter().any(|name| is_id(name)));
        names.extend(range.map(|_| columns.id_name()));
        let (grid_at, id_at) = columns.find(&names)?;
        let leaf = |at| {
            Some((
                Leaf::of(table.schema_descr(), at)?,
                list_levels(&fields[at]),
            ))
        };
        let about = |at: usize, fault: &str| format!("the column {} {fault}", quote(names[at]));

        let found = leaf(grid_at);
        let grid = match found.as_ref().map(|(leaf, levels)| (*leaf, &levels[..])) {
            Some((grid, [])) if grid.meaning == Meaning::Text => Ok((grid, None)),
            Some((grid, &[has_row, has_cell])) if grid.meaning.is_number() => {
                let has_value = table.schema_descr().column(grid.index).max_def_level();
                Ok((
                    grid,
                    Some(Lists {
                        has_row,
                        has_cell,
                        has_value,
                    }),
                ))
            }
            Some((_, [_])) => Err("holds tensors or other flat lists; write lists of rows instead"),
            _ => Err("does not hold lists of lists of numbers, or JSON text; see --grid-column"),
        };
        let (grid, lists) = grid.map_err(|fault| ReadError::malformed(about(grid_at, fault)))?;

        let id = id_at
            .and_then(leaf)
            .filter(|(_, levels)| levels.is_empty())
            .map(|(id, _)| id);
        // A file with only some of the frame's rows still has the whole frame's range.
        let fits = |&[start, stop, step]: &[i128; 3]| {
            (stop - start + step - step.signum()).checked_div(step) == Some(table.num_rows().into())
        };
        let id_range = range.filter(fits).map(|[start, _, step]| [start, step]);
        if let (Some(at), None, None) = (id_at, id, id_range) {
            let fault = match range {
                Some(_) => "is a pandas index that does not fit the file's rows",
                None => "does not hold strings or numbers",
            };
            let advice = "take the ids from another column with --id-column";
            let message = format!("{}; {advice}", about(at, fault));
            return Err(ReadError::malformed(message));
        }
        Ok(Self {
            grid,
            lists,
            id,
            id_range,
        })
    }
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
    let (mut level, mut levels) = (0, Vec::new());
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
