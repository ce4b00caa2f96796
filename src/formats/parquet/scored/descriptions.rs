//! The descriptions of a table that Arrow, pandas and Spark store beside Parquet's own schema.
//!
//! They keep types such as time zones and categories. Each must list the added columns too, or its
//! reader would either drop the description or not show those columns.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::{errors::Result, file::metadata::KeyValue};
use polars_arrow_format::ipc::{
    self,
    planus::{Builder, ReadAsRoot},
};
use serde_json::{Value, json};

use super::added::AddedColumn;
use crate::formats::parquet::error::damaged;

const ARROW: &str = "ARROW:schema";
const PANDAS: &str = "pandas";
const SPARK: &str = "org.apache.spark.sql.parquet.row.metadata";
/// Without these, Avro's reader takes the columns from Parquet's schema.
const AVRO: [&str; 2] = ["parquet.avro.schema", "avro.schema"];

/// An Arrow message starts with this, except from writers before 0.15, and then with its length.
const CONTINUATION: [u8; 4] = [0xFF; 4];

pub fn extended(mut pairs: Vec<KeyValue>, added: &[AddedColumn]) -> Result<Vec<KeyValue>> {
    pairs.retain(|pair| !AVRO.contains(&pair.key.as_str()));
    for pair in &mut pairs {
        let Some(value) = &mut pair.value else {
            continue;
        };
        if pair.key == ARROW {
            *value = extended_arrow(value, added)
                .ok_or_else(|| damaged("its stored Arrow schema cannot be read"))?;
        } else {
            extend_json(&pair.key, value, added);
        }
    }
    Ok(pairs)
}

fn extended_arrow(stored: &str, added: &[AddedColumn]) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(stored).ok()?;
    let framed = bytes.strip_prefix(&CONTINUATION).unwrap_or(&bytes);
    let message = ipc::MessageRef::read_as_root(framed.get(size_of::<u32>()..)?).ok()?;
    let mut message = ipc::Message::try_from(message).ok()?;
    let Some(ipc::MessageHeader::Schema(schema)) = &mut message.header else {
        return None;
    };

    let fields = schema.fields.as_mut()?;
    fields.extend(added.iter().copied().map(arrow_field));
    // Arrow holds its own copy of the other descriptions.
    for pair in schema.custom_metadata.iter_mut().flatten() {
        if let (Some(key), Some(value)) = (&pair.key, &mut pair.value) {
            extend_json(key, value, added);
        }
    }

    let mut body = Builder::new().finish(&message, None).to_vec();
    body.resize(body.len().next_multiple_of(8), 0);
    let length = u32::try_from(body.len()).ok()?.to_le_bytes();
    Some(BASE64_STANDARD.encode([&CONTINUATION[..], &length, &body].concat()))
}

fn arrow_field(column: AddedColumn) -> ipc::Field {
    let data_type = if column.is_text() {
        ipc::Type::Utf8(Box::default())
    } else {
        ipc::Type::Int(Box::new(ipc::Int {
            bit_width: 64,
            is_signed: true,
        }))
    };
    ipc::Field {
        name: Some(column.name().into()),
        nullable: true,
        type_: Some(data_type),
        dictionary: None,
        children: Some(Vec::new()),
        custom_metadata: None,
    }
}

/// Leaves a value alone unless it is pandas' or Spark's, in the form that they write.
fn extend_json(key: &str, text: &mut String, added: &[AddedColumn]) {
    let extend = match key {
        PANDAS => extend_pandas,
        SPARK => extend_spark,
        _ => return,
    };
    if let Ok(mut description) = serde_json::from_str(text)
        && extend(&mut description, added).is_some()
    {
        *text = description.to_string();
    }
}

fn extend_pandas(description: &mut Value, added: &[AddedColumn]) -> Option<()> {
    let columns = description.get_mut("columns")?.as_array_mut()?;
    for &column in added {
        // With NumPy's own integers, one null would turn the answers into floats.
        let (pandas_type, numpy_type) = match column.is_text() {
            true => ("unicode", "string"),
            false => ("int64", "Int64"),
        };
        let entry = json!({
            "name": column.name(),
            "field_name": column.name(),
            "pandas_type": pandas_type,
            "numpy_type": numpy_type,
            "metadata": null,
        });
        put(columns, entry);
    }
    // If the labels of the columns were numbers or tuples, pandas could not make the new ones such.
    let has_text_labels = match description["column_indexes"].as_array().map(Vec::as_slice) {
        Some([level]) => level["pandas_type"] == "unicode" || level["numpy_type"] == "str",
        _ => false,
    };
    if !has_text_labels {
        description["column_indexes"] = json!([]);
    }
    Some(())
}

fn extend_spark(description: &mut Value, added: &[AddedColumn]) -> Option<()> {
    let fields = description.get_mut("fields")?.as_array_mut()?;
    for &column in added {
        let entry = json!({
            "name": column.name(),
            "type": if column.is_text() { "string" } else { "long" },
            "nullable": true,
            "metadata": {},
        });
        put(fields, entry);
    }
    Some(())
}

/// Adds a column's entry. A description may still list one of that name that has been dropped.
fn put(entries: &mut Vec<Value>, entry: Value) {
    entries.retain(|other| other["name"] != entry["name"]);
    entries.push(entry);
}
