//! CSV with a column of grids.

use super::datasets::named;
use super::*;

fn answers_of(text: impl AsRef<[u8]>) -> Vec<String> {
    answers(reader(text, Options::default()))
}

#[test]
fn a_table_is_read_however_it_was_saved() {
    for text in [
        "id,grid\na,\"[[-1,-2]]\"\nb,\"[[-3],[-4]]\"",
        "id,grid\na,[[-1,-2]]\nb,[[-3],[-4]]\n",
        "Game,Dungeon\nid|dungeon|GRID\na|keep|[[-1,-2]]\nb|keep|[[-3],[-4]]",
        "| id | grid |\n|---|---|\n| a | [[-1,-2]] |\n| b | `[[-3],[-4]]` |",
        " id | grid\n----+----\n a | {{-1,-2}}\n b | {{-3},{-4}}\n(2 rows)",
        "note,id,grid\n\"x\ny\",a,\"[\n [-1,-2]\n]\"\n,b,\"[[\"\"-3\"\"],[\"\"-4\"\"]]\"",
        "id,notes; misc,grid\na,column-major,\"[[-1,-2]]\"\nb,,\"[[-3],[-4]]\"",
        "grid,id\n[[-1, -2]],a\n[[-3], [-4]],b\n",
        "\u{FEFF}ID, Grid\r\na, \"[[-1,-2]]\"\r\n\r\nb , \"[[-3],\r\n[-4]]\"\r\n,\r\n",
        "sep=;\nMy levels;;\n\n\"id\";\"dungeon\";note\n\"a\";[[-1,-2]];\"x\n\"\"y\"\"\"\nb;{{-3},{-4}}\n",
        "\tid\tgrid\n0\ta\t[[-1,-2]]\n# the last\n1\tb\t[[−3],[−4]]\n",
        "id,grid\n# easy, short\na,{{-1,-2}}\n// hard\nb,np.array([[-3],[-4]])\n",
    ] {
        assert_eq!(answers_of(text), [r#""a" 4"#, r#""b" 8"#], "{text}");
    }
    assert_eq!(answers_of("grid\n\"[[-1,-2]]\"\n"), ["- 4"]);
    let ids = "id,grid\n007,[[0]]\n\"a,\"\"b\"\"\",[[0]]\n,[[0]]";
    assert_eq!(answers_of(ids), [r#""007" 1"#, r#""a,\"b\"" 1"#, "- 1"]);
}

#[test]
fn a_bad_record_fails_alone_and_keeps_its_id() {
    let text = "id,grid\na,\nb,\"[[1,2],[3]]\"\nc,[[1,\ne,\"[[-1]]\"\nf,g,\"[[1]]\"\nh\n# 1,\n";
    assert_starts(
        &answers_of(text),
        &[
            r#""a" MALFORMED_INPUT 2:3 expected a list of rows"#,
            r#""b" RAGGED_GRID 3:11 row 2 has 1 cell"#,
            r#""c" MALFORMED_INPUT 4:"#,
            r#""e" 2"#,
            "- MALFORMED_INPUT 6:1 the record has 3 fields; expected 2",
            r#""h" MALFORMED_INPUT 7:1"#,
            r##""# 1" MALFORMED_INPUT 8:"##,
        ],
    );
}

#[test]
fn a_bad_quote_ends_the_file() {
    for rest in [
        "\"[[1,\n\"[[1]]\",x\n",
        "\"[[1]]\",\"6\\\"\"\n\"[[1]]\",x\n",
        "\"[[1]]\",\"never closed\n[[1]],x\n",
        "[[1]],\"x\n[[2]],y\n[[3]],6\"\n",
    ] {
        let text = format!("grid,note\n\"[[1]]\",6\" deep\n{rest}");
        let entries = reader(&text, Options::default()).map(Result::unwrap);
        let found: Vec<_> = entries.map(|it| (it.grid.is_ok(), it.ends_input)).collect();
        assert_eq!(found, [(true, false), (false, true)], "{text}");
    }
}

#[test]
fn stray_quotes_before_the_grids_do_not_join_two_records() {
    assert_refused(&[(
        "id\tgrid\n\"a\t[[-1]]\nb\"\t[[-2]]\n",
        "AMBIGUOUS_INPUT 2:1 this quoted text runs over",
    )]);
}

#[test]
fn records_without_a_column_of_grids_are_refused_whole() {
    for text in [
        "rooms\n\"[[1]]\"",
        "rooms\tpath\n[[1]]\t[[0,1]]",
        "id,grid,grid\na,[[1]],[[2]]",
        "a;[[1]]",
        "\"[[1]]\",a",
        "-1,4\n2,-3\nid,grid\na,\"[[1]]\"",
    ] {
        assert_refused(&[(text, "--grid-column")]);
        assert!(is_refused_whole(reader(text, one_grid())), "{text}");
    }
}

#[test]
fn a_missing_grid_keeps_its_place_even_in_the_first_record() {
    let found = answers_of("name,grid,path\na,,\"[[0,0]]\"\nb,\"[[-9]]\",\"[[0,0]]\"");
    assert_starts(&found, &["- MALFORMED_INPUT 2:", "- 10"]);
    let found = answers_of("grid\n\"[[-4]]\"\n#N/A\n\"[[-5]]\"");
    assert_starts(&found, &["- 5", "- MALFORMED_INPUT 3:", "- 6"]);
}

#[test]
fn columns_and_keys_are_chosen_by_name() {
    let read = |text, grid, id| answers(reader(text, named(grid, id)));
    let table = "name,grid,rooms\na,[[-1]],[[-2]]\n";
    for text in [
        table,
        r#"{"name": "a", "id": 1, "grid": [[-1]], "rooms": [[-2]]}"#,
    ] {
        assert_eq!(read(text, Some("rooms"), Some("name")), [r#""a" 3"#]);
        assert_eq!(read(text, None, Some("name")), [r#""a" 2"#]);
    }
    assert_eq!(read("[[-1],\n[-1]]", Some("rooms"), None), ["- 3"]);
    assert_eq!(
        read("dungeon,grid\na,[[-1]]", None, Some("dungeon")),
        [r#""a" 2"#]
    );
    for text in [
        table,
        r#"{"name": 1, "grid": [[0]]}"#,
        "[[0]]",
        "d = [[0]]",
        "5,6",
    ] {
        assert!(read(text, None, Some("nmae"))[0].contains("there is no column named"));
        assert!(
            is_refused_whole(reader(text, named(None, Some("nmae")))),
            "{text}"
        );
    }
    let missing =
        "- MALFORMED_INPUT 1:1 there is no column named `cells` among `name`, `grid`, `rooms`";
    assert_starts(&read(table, Some("cells"), None), &[missing]);
}

#[test]
fn a_title_is_not_taken_for_a_header_nor_a_row_for_a_title() {
    let found = answers_of("id,dungeon,rooms\n1,crypt,\"[[-9]]\"");
    assert_starts(
        &found,
        &[r#""1" MALFORMED_INPUT 2:3 expected a list of rows"#],
    );
    assert_read(
        GRID,
        &["Grid\n-1,4,-6\n2,-3,-2", "dungeon,,\n-1,4,-6\n2,-3,-2"],
    );
}
