//! Parquet's ids, faults, pages and sections.

use std::sync::Arc;

use ::bytes::Bytes;
use ::parquet::column::writer::ColumnWriter;
use ::parquet::data_type::{DoubleType, Int64Type};
use ::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use ::parquet::file::properties::{WriterProperties, WriterVersion};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use super::datasets::{answers_of, answers_with, bytes, named};
use super::*;

/// A file of grids, in which a null may stand at any depth. Its cells are integers if all can be.
fn file(grids: &[Value], group_rows: usize, properties: WriterProperties) -> Vec<u8> {
    let cell = if json!(grids).to_string().contains('.') {
        "double"
    } else {
        "int64"
    };
    let schema = "message levels { optional group grid (LIST) { repeated group list {
        optional group element (LIST) { repeated group list { optional CELL element; } } } } }";
    let schema = Arc::new(parse_message_type(&schema.replace("CELL", cell)).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    for grids in grids.chunks(group_rows) {
        let mut shreds = Shreds::default();
        grids.iter().for_each(|grid| shreds.add(grid, 0, 0));
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let definitions = Some(&*shreds.definitions);
        let repetitions = Some(&*shreds.repetitions);
        let integers: Vec<_> = shreds.values.iter().map(|&value| value as i64).collect();
        match cell {
            "int64" => column
                .typed::<Int64Type>()
                .write_batch(&integers, definitions, repetitions),
            _ => column
                .typed::<DoubleType>()
                .write_batch(&shreds.values, definitions, repetitions),
        }
        .unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[derive(Default)]
struct Shreds {
    values: Vec<f64>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl Shreds {
    fn add(&mut self, value: &Value, depth: i16, repetition: i16) {
        if let Some([first, rest @ ..]) = value.as_array().map(Vec::as_slice) {
            self.add(first, depth + 1, repetition);
            return rest
                .iter()
                .for_each(|item| self.add(item, depth + 1, depth + 1));
        }
        self.values.extend(value.as_f64());
        self.definitions
            .push(2 * depth + i16::from(!value.is_null()));
        self.repetitions.push(repetition);
    }
}

fn random_grids(count: usize, max_side: usize) -> (Vec<Value>, Vec<Result<GridBuf, ReadError>>) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut next = || {
        let (rows, cols) = (random.usize(1..=max_side), random.usize(1..=max_side));
        let mut row = || (0..cols).map(|_| random.i32(-300..300)).collect::<Vec<_>>();
        let rows: Vec<_> = (0..rows).map(|_| row()).collect();
        (json!(rows), Ok(grid(&rows)))
    };
    (0..count).map(|_| next()).unzip()
}

#[test]
fn each_fault_has_the_reason_that_the_case_file_gives() {
    let reason = |input: Vec<u8>| match &read(input)[..] {
        [Ok(_), Err(error), Ok(_)] => json!(error.reason.as_str()),
        other => panic!("{other:?}"),
    };
    for line in include_str!("../cases/faults.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let grids = [json!([[1]]), case["grid"].clone(), json!([[2]])];
        let lines: String = grids
            .iter()
            .map(|grid| format!("{}\n", json!({"grid": grid})))
            .collect();
        assert_eq!(reason(lines.into()), case["json"], "{line}");
        // A column of numbers cannot hold the other faults.
        if !case["parquet"].is_null() {
            assert_eq!(
                reason(file(&grids, 3, Default::default())),
                case["parquet"],
                "{line}"
            );
        }
    }
}

#[test]
fn grids_of_any_shape_are_read_from_pages_of_any_size() {
    for (count, max_side) in [(900, 2), (300, 9), (30, 70)] {
        let (grids, expected) = random_grids(count, max_side);
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            // A small dictionary fills up, and plain pages then follow.
            for (page_bytes, dictionary_bytes) in [(1, 1), (300, 2000), (1 << 20, 1 << 20)] {
                let properties = WriterProperties::builder()
                    .set_writer_version(version)
                    .set_write_batch_size(7)
                    .set_data_page_size_limit(page_bytes)
                    .set_dictionary_page_size_limit(dictionary_bytes);
                assert!(
                    read(file(&grids, 200, properties.build())) == expected,
                    "{max_side}"
                );
            }
        }
    }
}

#[test]
fn a_dictionary_of_any_size_is_looked_up() {
    // One size for each width of index, with runs of one value between the packed ones.
    for size in (0..=15).map(|bits| 1 << bits) {
        let row: Vec<_> = (0..size)
            .chain([0; 21])
            .chain((0..size).rev())
            .map(|it| it - 9)
            .collect();
        let rows = [&row[..], &row[..]];
        let narrow = [[-9], [-9]];
        let stored = file(
            &[json!(narrow), json!(rows), json!(narrow)],
            3,
            Default::default(),
        );
        assert!(
            read(stored) == [grid(&narrow), grid(&rows), grid(&narrow)].map(Ok),
            "{size}"
        );
    }
}

#[test]
fn the_sections_of_a_file_hold_its_records_under_the_same_numbers() {
    let (mut grids, _) = random_grids(3000, 20);
    grids[2900] = json!([[1], []]);
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let mut stored = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut stored, &file(&grids, 100, plain.build())).unwrap();
    let open = || open_file(stored.path(), Options::default()).unwrap();
    let sections: Vec<_> = open().split().into_iter().map(outcomes).collect();
    assert!(sections.len() > 2 && sections.concat() == outcomes(open()));
    assert!(
        sections.concat()[2900]
            .as_ref()
            .unwrap_err()
            .message
            .starts_with("record 2901:")
    );
}

#[test]
fn an_id_of_any_plain_type_is_given_as_text() {
    for (name, column, id) in [
        ("ids", "date", r#""1969-07-20""#),
        ("ids", "time", r#""20:17:40.250""#),
        ("ids", "local", r#""1969-07-20T20:17:40.250""#),
        ("ids-int96", "local", r#""1969-07-20T20:17:40.250""#),
        ("ids", "zoned", r#""1970-01-01T00:00:00.000000001Z""#),
        ("ids", "bytes", r#""ff00""#),
        ("ids", "fixed", r#""6162""#),
    ] {
        let found = answers_with(&format!("{name}.parquet"), named(None, Some(column)));
        assert_eq!(found, [format!("{id} 3")]);
    }
}

#[test]
fn a_null_id_is_not_replaced_by_the_name_of_its_file() {
    let lone = |input: &[u8], id| {
        answers(reader(
            input,
            Options {
                lone_id: Some("x".into()),
                ..named(None, id)
            },
        ))
    };
    assert_eq!(lone(&bytes("ids.parquet"), Some("null")), ["- 3"]);
    assert_eq!(lone(b"id,grid\n,[[-2]]", None), ["- 3"]);
    assert_eq!(lone(br#"{"id":null,"grid":[[-2]]}"#, None), ["- 3"]);
    assert_eq!(lone(br#"{"grid":[[-2]]}"#, None), [r#""x" 3"#]);
}

#[test]
fn a_pandas_range_gives_the_ids_and_ids_that_would_be_lost_are_an_error() {
    for options in [named(None, None), named(None, Some("id"))] {
        assert_eq!(
            answers_with("pandas-range.parquet", options),
            ["103 5", "101 18", "99 11"]
        );
    }
    for (name, cause) in [
        ("pandas-range-sliced", "is a pandas index that does not fit"),
        ("ids", "does not hold strings or numbers"),
    ] {
        let expected = format!("- MALFORMED_INPUT 0:0 the column `id` {cause}");
        assert_starts(&answers_of(&format!("{name}.parquet")), &[&expected]);
    }
}

#[test]
fn the_older_types_of_time_are_ids_like_the_newer() {
    for (kind, id) in [
        ("int64 id (TIMESTAMP_MILLIS)", "1970-01-01T00:00:01.500Z"),
        ("int64 id (TIMESTAMP_MICROS)", "1970-01-01T00:00:00.001500Z"),
        ("int32 id (TIME_MILLIS)", "00:00:01.500"),
        ("int64 id (TIME_MICROS)", "00:00:00.001500"),
    ] {
        let schema = format!("message levels {{ required {kind}; required binary grid (UTF8); }}");
        let schema = Arc::new(parse_message_type(&schema).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        while let Some(mut column) = group.next_column().unwrap() {
            match column.untyped() {
                ColumnWriter::Int32ColumnWriter(ids) => ids.write_batch(&[1500], None, None),
                ColumnWriter::Int64ColumnWriter(ids) => ids.write_batch(&[1500], None, None),
                ColumnWriter::ByteArrayColumnWriter(grids) => {
                    grids.write_batch(&["[[-2]]".into()], None, None)
                }
                _ => unreachable!(),
            }
            .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        let found = answers(reader(writer.into_inner().unwrap(), Options::default()));
        assert_eq!(found, [format!("\"{id}\" 3")]);
    }
}

#[test]
fn files_that_were_joined_end_to_end_are_refused() {
    let [first, second] = [-1, -2].map(|cell| file(&[json!([[cell]])], 1, Default::default()));
    for parts in [
        vec![first.clone(), second.clone()],
        vec![first.clone(), second.clone(), first],
        vec![bytes("polars.parquet"), second],
        vec![bytes("duckdb.parquet"), bytes("no-rows.parquet")],
    ] {
        assert_starts(
            &answers(reader(parts.concat(), Options::default())),
            &["- MALFORMED_INPUT 0:0 this is several Parquet files"],
        );
    }
}

#[test]
fn a_dictionary_offset_of_zero_means_that_there_is_none() {
    let (grids, expected) = random_grids(5, 3);
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let mut stored = file(&grids, 5, plain.build());
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(stored.clone()));
    let mut metadata = metadata.unwrap().into_builder();
    let mut groups = metadata.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    let (start, length) = chunk.byte_range();
    let with_zero = chunk.clone().into_builder();
    *chunk = with_zero
        .set_dictionary_page_offset(Some(0))
        .build()
        .unwrap();

    stored.truncate((start + length) as usize);
    let metadata = metadata.set_row_groups(groups).build();
    ParquetMetaDataWriter::new(&mut stored, &metadata)
        .finish()
        .unwrap();
    assert!(read(stored) == expected);
}

#[test]
fn a_sound_file_that_cannot_be_read_is_called_what_it_is() {
    for (name, what) in [
        ("encrypted-all", "this Parquet file is encrypted"),
        ("encrypted-id", "this Parquet file is encrypted"),
        ("encrypted-grid", "this Parquet file is encrypted"),
        ("summary", "this is a Parquet summary"),
        ("tensors", "the column `grid` holds tensors"),
    ] {
        let expected = format!("- MALFORMED_INPUT 0:0 {what}");
        assert_starts(&answers_of(&format!("{name}.parquet")), &[&expected]);
    }
    assert_read(
        GRID,
        &["PARENT\n-1,4,-6\n2,-3,-2", "PAR1\n-1,4,-6\n2,-3,-2"],
    );
}

/// Its pages are inflated on other threads, whose failure must not pass for the column's end.
#[test]
fn a_large_zstd_column_is_read_whole_or_blamed() {
    let (grids, expected) = random_grids(3000, 40);
    let properties = WriterProperties::builder()
        .set_compression(::parquet::basic::Compression::ZSTD(Default::default()))
        // The dictionary's page comes first, and plain pages follow once it is full.
        .set_dictionary_page_size_limit(64)
        .set_data_page_size_limit(100_000);
    let mut file = file(&grids, grids.len(), properties.build());
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.clone()));
    assert!(metadata.unwrap().row_group(0).column(0).uncompressed_size() > 8 << 20);
    assert!(read(&file) == expected);

    let length = file.len();
    file[length / 2..length * 3 / 4].fill(0);
    let mut found = read(&file);
    let error = found.pop().unwrap().unwrap_err();
    assert!(error.message.starts_with("the Parquet file is"), "{error}");
    assert!(!found.is_empty() && found.len() < grids.len());
}

/// A page of version 2 opens with its levels, and these look like the start of an encrypted page.
#[test]
fn no_page_of_a_large_zstd_column_is_taken_for_a_header() {
    let mut grids = vec![json!([[1, 2]])];
    grids.extend(vec![json!([[1]]); 12]);
    grids.extend(vec![json!([[1, 2], [3, 4]]); 30]);
    grids.extend(vec![json!(vec![vec![1; 1000]; 100]); 11]);
    let properties = WriterProperties::builder()
        .set_compression(::parquet::basic::Compression::ZSTD(Default::default()))
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_dictionary_enabled(false)
        .set_encoding(::parquet::basic::Encoding::PLAIN);
    let file = file(&grids, grids.len(), properties.build());
    let found = read(&file);
    assert_eq!(found.iter().flatten().count(), grids.len());
}
