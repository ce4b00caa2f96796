use super::*;

fn literals() -> Options {
    Options {
        format: Some(Format::Literal),
        ..Options::default()
    }
}

#[test]
fn literals_of_many_languages_are_read() {
    assert_read(
        GRID,
        &[
            "[[-1,4,-6],[2,-3,-2]];",
            "[[-1,4,-6,],[2,-3,-2,],]",
            "{{-1,4,-6},{2,-3,-2}}",
            "((-1, 4, -6), (2, -3, -2))",
            "d = [(-1, 4, -6), (2, -3, -2)]",
            "d: List[List[int]] = [\n  [-1, 4, -6],  # row [0], 3 cells\n  # [9, 9, 9],\n  [2, -3, -2]]",
            "np.array([[-1, 4, -6], [2, -3, -2]], dtype=np.int32)",
            "array([[-1.,  4., -6.],\n       [ 2., -3., -2.]])",
            "array([[-1, 4, -6],\n       [2, -3, -2]], dtype=object)",
            "[array([-1,  4, -6]), array([ 2, -3, -2])]",
            "[[np.int64(-1), np.int64(4), np.int64(-6)], [np.int64(2), np.int64(-3), np.int64(-2)]]",
            "[[-1.e+00  4.e+00\n  -6.e+00]\n [ 2.e+00 -3.e+00\n  -2.e+00]]",
            "int d[2][3] = {{-1, 4, -6}, /* 7 */ {2, -3, -2}};",
            "vector<vector<int>> d{{-1,4,-6},{2,-3,-2}};",
            "const grid: number[][] = [[-1,4,-6],[2,-3,-2]]; // 3",
            "rows = 2\ngrid <- rbind(c(-1,4,-6), c(2,-3,-2))",
            "torch.tensor([[-1,4,-6],[2,-3,-2]]).tolist()",
            "[['-1','4','-6'],['2','-3','-2']]",
            "dungeon =\n[[-1,4,-6],[2,-3,-2]]\n",
            "```json\n[[-1,4,-6],[2,-3,-2]]\n```\n",
            r"Input: \[\[-1,4,-6\],\[2,-3,-2\]\]",
            "int d[][3] =\n{{-1,4,-6},{2,-3,-2}};",
            "std::array<std::array<int, 3>, 2> d{{{-1,4,-6},{2,-3,-2}}};",
            "new int[][] { new int[] {-1,4,-6}, new int[] {2,-3,-2} }",
            "long[][] d = {{-1L,4L,-6L},{2L,-3L,-2L}};",
            "List.of(List.of(-1,4,-6), List.of(2,-3,-2))",
            "val d = arrayOf(intArrayOf(-1,4,-6), intArrayOf(2,-3,-2))",
            "d := [][]int{{-1,4,-6}, []int{2,-3,-2}}",
            "let d: [[i32; 3]; 2] = [[-1i32, 4, -6], [2, -3, -2]];",
            "let d: &[&[i32]] = &[&[-1, 4, -6], &[2, -3, -2]];",
            "vec![[-1, 4, -6].to_vec(), [2, -3, -2].to_vec()]",
            "rbind(c(-1,4,-6), c(2,-3,-2))",
            "A = [-1 4 -6; 2 -3 -2];",
            "[-1, 4, -6]\n[2, -3, -2]\n",
            "[-1,4,-6],[2,-3,-2]",
            "［［－１，４，－６］，［２，–３，—２］］",
        ],
    );
    assert_read(
        &[&[1000]],
        &["x = [[1_000]]", "((1000,),)", "listOf(listOf(1000))"],
    );
}

#[test]
fn prose_is_passed_over_for_one_grid_and_needs_the_flag_in_a_batch() {
    for text in [
        "Example 1:\n\nInput: dungeon = G\nOutput: 3\nExplanation: he goes RIGHT -> DOWN (2 moves).",
        "d = G\n1 ≤ n ≤ 200\n-1000 <= cell <= 1000\nSent 2024-01-05 10:30",
        "dungeon = G\nConstraints:\n\nm == dungeon.length\n-1000 <= dungeon[i][j] <= 1000",
        "dungeon = G\n- `n == dungeon[i].length`",
        "1) Try **G** - it's the one from (0, 0) :)",
        "- `G`. Thanks!",
        "**Input:** `dungeon = G`",
        "Here is my dungeon: G. What does it need?",
        "import numpy as np\ng = np.array(G)",
        "solve 'G'",
    ] {
        let text = text.replacen("G", "[[-1,4,-6],[2,-3,-2]]", 1);
        assert_eq!(
            outcomes(reader(&text, one_grid())),
            [Ok(grid(GRID))],
            "{text}"
        );
        assert_refused(&[(&text, "pass --format literal")]);
        assert_eq!(
            outcomes(reader(&text, literals())),
            [Ok(grid(GRID))],
            "{text}"
        );
    }
}

#[test]
fn words_beside_a_bare_grid_are_prose_for_one_grid_and_bad_lines_in_a_batch() {
    let text = "My dungeon\n[[-1,4,-6],[2,-3,-2]]\nOutput: 3\n";
    assert_eq!(outcomes(reader(text, one_grid())), [Ok(grid(GRID))]);
    assert!(matches!(read(text)[..], [Err(_), Ok(_), Err(_)]));
}

#[test]
fn each_literal_and_each_grid_of_a_stack_is_an_entry() {
    let expected = [Ok(grid(&[[1, 2]])), Ok(grid(&[[3, 4]]))];
    assert_eq!(read("a = [[1, 2]]\nb = [[3, 4]]"), expected);
    assert_eq!(read("[[[1 2]]\n\n [[3 4]]]"), expected);
    assert_eq!(read("[[[1]\n  [2]]]"), [Ok(grid(&[[1], [2]]))]);

    let entries = reader("d = [\n[[1]],\n[[2], [x]],\n[[3]],\n]", Options::default());
    let found = entries
        .map(Result::unwrap)
        .map(|entry| (entry.line, entry.grid.is_ok()));
    assert_eq!(
        found.collect::<Vec<_>>(),
        [(2, true), (3, false), (4, true)]
    );
}

#[test]
fn slips_are_refused_with_their_place() {
    assert_refused(&[
        (
            "d = [[1,2],\n     [3]]",
            "RAGGED_GRID 2:6 row 2 has 1 cell; expected 2",
        ),
        (
            "d = [[O,2],[3,4],[5,6]]",
            "BAD_CELL 1:7 `O` is not a number",
        ),
        ("d = [[1,,2]]", "BAD_CELL 1:9 the cell is empty"),
        ("é = [[1,2.5]]", "BAD_CELL 1:9 `2.5` is not a whole number"),
        ("d = [[1,2],[3 4]]", "MALFORMED_INPUT 1:15 expected commas"),
        (
            "d = [[1,2],[3,4]\n",
            "MALFORMED_INPUT 1:17 the text ends with a bracket still open",
        ),
        ("d = [[1,2),(3,4]]", "MALFORMED_INPUT 1:10"),
        ("d = [[1,2],3]", "MALFORMED_INPUT 1:12 expected a row"),
        ("d = [[1,2]],[3,4]]", "outside its brackets"),
        ("d = {{1,2}},{3,4}}", "outside its brackets"),
        ("d = [1,2],[[3,4]]", "may change the grid"),
        (
            "d = [[1,2]],3,4]]",
            "MALFORMED_INPUT 1:13 cells stand beside",
        ),
        ("d = [[[1,2],[3,4]]", "still open"),
        ("[1,2],[3,4]]", "1:12 `]`"),
        ("[1,2,3,4]", "expected a list of rows"),
        ("d = [1,2,3,4]", "expected a list of rows"),
        ("[1] [2]\n[3] [4]", "expected a list of rows"),
        ("d = [[]]", "EMPTY_GRID"),
        ("d = [[1,000],[2,000]]", "AMBIGUOUS_INPUT 1:9"),
        ("d = {{010}}", "octal"),
        ("d = [[[[1]]]]", "LIMIT_EXCEEDED"),
        (
            "[[1 2]\n ...\n [3 4]]",
            "BAD_CELL 2:2 `...` stands for cells that were left out",
        ),
    ]);
    assert_refused(&[("[[[1 2]]\n ...\n [[3 4]]]", "abbreviated")]);
}

#[test]
fn a_list_that_computes_its_cells_is_refused() {
    assert_refused(&[
        ("[[-1; 3]; 2]", "repeat syntax"),
        ("[[-1] * 3]", "repeat syntax"),
        ("[[-1, 2] for _ in range(3)]", "repeat syntax"),
        ("[[1, 2 -3]]", "expected commas"),
        ("[[1 - 3]]", "`-` is not a number"),
        ("[[2*3]]", "`2*3` is not a number"),
        (
            "np.array([[1, 2]], dtype=bool)",
            "expected a type of number",
        ),
        (
            "int d[3][3] = {{1, 2}};",
            "3 x 3 is declared, but 1 x 2 is written",
        ),
        (
            "int d[][3] =\n{{1, 2}, {3, 4}};",
            "2 x 3 is declared, but 2 x 2 is written",
        ),
        ("var d = new int[3, 3] {{1, 2}};", "3 x 3 is declared"),
        ("d := [3][3]int{{1, 2}}", "3 x 3 is declared"),
    ]);
}

#[test]
fn code_around_a_literal_is_refused_whatever_the_options() {
    for code in [
        "G * 3",
        "3 * G",
        "G[::-1]",
        "-np.array(G)",
        "G + G",
        "G @ w",
        "d = G % 2",
        "d += G",
        "np.array(G, dtype=int).T",
        "np.array(G) - 5",
        "np.array(G) // 10",
        "np.array(G) ** 2",
        "np.array(G) *-1",
        "np.array(\n  G,\n).astype(int).T",
        "np.array(\n  G\n) // 2",
        "np.array(G) \\\n * 2",
        "np.transpose(G)",
        "np.tile(G, 2)",
        "reversed(G)",
        "G |> transpose",
        "assert solve(G) == 3",
        "[row[::-1] for row in G]",
        "d = G\n  .map(r => r.reverse())",
        "d = G\nd = d.T",
        "d = G\nd *= 2",
        "d = G\nd.reverse()",
        "d = G\nd // 2",
        "d = G\nd.T",
        "d = G\n-d",
        "d = G; d[0][0] = 9",
        "d = G\ndel d[0]",
        "d = G\nd = 5",
        "d = G\nd[i]",
        "d = G\nd[d <= 0]",
        "d = G\nd[i][j] = a <= b",
        "d = G\nd.pop() == row",
        "A = [1 2; 3 4]'",
        "A = [1 2; 3 4]\nA'",
        "A = [1 2; 3 4] .* 2",
        "repmat ([1 2; 3 4], 2)",
        "Transpose[{{1,2},{3,4}}]",
        "cbind(c(1,2), c(3,4))",
        "np.zeros((2, 3))",
        "np.array([1, 2, 3, 4]).reshape(2, 2)",
        "[range(3), range(3)]",
        "d = {vector<int>(3, -1), vector<int>(3, 0)}",
    ] {
        let code = code.replace('G', "[[1, 2], [3, 4]]");
        for options in [Options::default(), one_grid(), literals()] {
            let found = outcomes(reader(&code, options));
            assert!(matches!(found[..], [Err(_)]), "{code}: {found:?}");
        }
    }
    assert_refused(&[(
        "d = [[1]]\nd[0][0] = 2",
        "AMBIGUOUS_INPUT 2:1 `d[0][0] = 2` may change",
    )]);
}

#[test]
fn a_literal_is_read_behind_a_margin_or_a_name() {
    assert_read(
        GRID,
        &[
            ">>> d = [[-1,4,-6],\n...      [2,-3,-2]]",
            "In [1]: d = [[-1,4,-6],\n   ...:      [2,-3,-2]]",
            "# [\n#  [-1,4,-6], # top\n#  # [9,9,9],\n#  [2,-3,-2]]",
            "// [[-1,4,-6],\n//  [2,-3,-2]]",
            "/*\n * [[-1,4,-6],\n *  [2,-3,-2]]\n */",
            "> [[-1,4,-6],\n> [2,-3,-2]]",
            "A = [-1 4 -6\n     2 -3 -2]",
            "dungeon:\n[-1, 4, -6]\n[2, -3, -2]",
            "$d = array(array(-1,4,-6), array(2,-3,-2));",
        ],
    );
    for text in [
        "{'id': 1, 'grid': [[-1,4,-6],[2,-3,-2]]}",
        "{id: 1, grid: [[-1,4,-6],[2,-3,-2]]}",
    ] {
        let found = outcomes(reader(text, one_grid()));
        assert_eq!(found, [Ok(grid(GRID))]);
    }
    assert_refused(&[
        (">>> d = [[1 2]\n ... [3 4]]", "abbreviated"),
        ("d = [1, 2,\n     3, 4]", "expected a list of rows"),
    ]);
}

#[test]
fn data_beside_a_literal_is_not_passed_over() {
    for text in [
        "-1 4 -6\n2 -3 -2\nPath: [(0,0),(0,1)]",
        "north 5 6\nd = [[1]]",
        "keys [1, 2]\nd = [[1]]",
        "grid = [[1]]\nspawns = [[0, 1]]",
        "[1, 2]\n[3, 4]\n\n[5, 6]\n[7, 8]",
        "a = [[1]]\nb = None\nc = [[2]]",
    ] {
        for options in [Options::default(), one_grid()] {
            assert!(is_refused_whole(reader(text, options)), "{text}");
        }
    }
    assert_refused(&[("id = 7\ngrid = [[1]]", "an id is not read beside a literal")]);
    assert_eq!(
        read("Input: [[1]]\nOutput: 1\nInput: [[2]]\nOutput: 1"),
        [Ok(grid(&[[1]])), Ok(grid(&[[2]]))]
    );
}
