use super::*;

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
            "[array([-1,  4, -6]), array([ 2, -3, -2])]",
            "[[np.int64(-1), np.int64(4), np.int64(-6)], [np.int64(2), np.int64(-3), np.int64(-2)]]",
            "[[-1.e+00  4.e+00\n  -6.e+00]\n [ 2.e+00 -3.e+00\n  -2.e+00]]",
            "assert Solution().calculateMinimumHP([[-1,4,-6],[2,-3,-2]]) == 3",
            "int d[2][3] = {{-1, 4, -6}, /* 7 */ {2, -3, -2}};",
            "int main() {\n  vector<vector<int>> d{{-1,4,-6},{2,-3,-2}};\n  return d[0][1];\n}",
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
fn prose_around_a_literal_is_passed_over() {
    assert_read(
        GRID,
        &[
            "Example 1:\n\nInput: dungeon = [[-1,4,-6],[2,-3,-2]]\nOutput: 3\nExplanation: he \
             goes RIGHT -> DOWN (2 moves).\nConstraints:\n-1000 <= dungeon[i][j] <= 1000",
            "d = [[-1,4,-6],[2,-3,-2]]\n1 ≤ n ≤ 200\n-1000 ≤ cell ≤ 1000\nSent 2024-01-05 10:30",
            "dungeon =\n[[-1,4,-6],[2,-3,-2]]\n",
            "```json\n[[-1,4,-6],[2,-3,-2]]\n```\n",
            "1) Try **[[-1,4,-6],[2,-3,-2]]** - it's the one from (0, 0) :)",
            "- `[[-1,4,-6],[2,-3,-2]]`. Thanks!",
            r"Input: \[\[-1,4,-6\],\[2,-3,-2\]\]",
        ],
    );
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
    assert_eq!(read("tests = [([[1, 2]], 1), ([[3, 4]], 1)]"), expected);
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
        ("d = [1,2],[[3,4]]", "outside its brackets"),
        (
            "d = [[1,2]],3,4]]",
            "MALFORMED_INPUT 1:16 this `]` closes nothing",
        ),
        ("d = [[[1,2],[3,4]]", "still open"),
        ("[1,2],[3,4]]", "MALFORMED_INPUT 1:12"),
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
    let stack = read("[[[1 2]]\n ...\n [[3 4]]]");
    assert!(matches!(&stack[..], [Ok(_), Err(error)] if error.message.contains("abbreviated")));
}

#[test]
fn code_that_computes_a_grid_is_never_taken_for_its_cells() {
    assert_refused(&[
        ("[[-1; 3]; 2]", "repeat syntax"),
        ("[[-1] * 3] * 2", "repeat syntax"),
        ("[[-1, 2] for _ in range(3)]", "repeat syntax"),
        ("[[-1, 2]] * 3", "`*` may change this grid"),
        ("3 * [[-1, 2]]", "`*` may change this grid"),
        ("[[1, 2], [3, 4]][::-1]", "`[` may change this grid"),
        (
            "np.array([[1, 2]], dtype=int).T",
            "`.T` may change this grid",
        ),
        ("np.array([[1, 2]]) - 5", "`-` may change this grid"),
        ("-np.array([[1, 2]])", "`-` may change this grid"),
        ("[[1, 2 -3]]", "expected commas"),
        ("[[1 - 3]]", "`-` is not a number"),
        ("[[2*3]]", "`2*3` is not a number"),
        (
            "int d[3][3] = {{1, 2}};",
            "3 x 3 is declared, but 1 x 2 is written",
        ),
        ("np.zeros((2, 3))", "expected rows of numbers"),
        (
            "np.array([1, 2, 3, 4]).reshape(2, 2)",
            "expected rows of numbers",
        ),
        (
            "d = {vector<int>(3, -1), vector<int>(3, 0)}",
            "expected rows of numbers",
        ),
        ("[range(3), range(3)]", "EMPTY_GRID"),
    ]);
}

#[test]
fn whatever_is_applied_to_a_literal_is_refused() {
    assert_refused(&[
        ("np.array([[-20, -30]]) // 10", "`//` may change this grid"),
        ("np.array([[1, 2]]) ** 2", "`**` may change this grid"),
        ("np.array([[1, 2]]) *-1", "may change this grid"),
        ("d = [[1, 2]] % 2", "`%` may change this grid"),
        ("10 - np.array([[1, 2]])", "`-` may change this grid"),
        (
            "np.array([[1, 2]], np.int32).T",
            "`.T` may change this grid",
        ),
        (
            "np.array(\n  [[1, 2]],\n).astype(int).T",
            "`.T` may change this grid",
        ),
        ("np.array(\n  [[1, 2]]\n) // 2", "`//` may change this grid"),
        ("np.transpose([[1, 2]])", "`transpose` may change this grid"),
        ("A = [1 2; 3 4]'", "`'` may change this grid"),
        ("A = [1 2; 3 4] .* 2", "`.*` may change this grid"),
        (
            "d = [[1, 2]]\n  .map(r => r.reverse())",
            "`.map` may change this grid",
        ),
        (
            "int d[][3] = {{1, 2}, {3, 4}};",
            "2 x 3 is declared, but 2 x 2 is written",
        ),
        (
            "int main() {\n  int d[3][3] =\n  {{1, 2}};",
            "3 x 3 is declared",
        ),
        ("var d = new int[3, 3] {{1, 2}};", "3 x 3 is declared"),
        ("d := [3][3]int{{1, 2}}", "3 x 3 is declared"),
    ]);
    assert_read(
        GRID,
        &[
            "expect(f([[-1,4,-6],[2,-3,-2]])).toBe(3);",
            "console.log(f([[-1,4,-6],[2,-3,-2]])) // 3",
            "np.array([[-1,4,-6],[2,-3,-2]]).astype(int) -> 3",
            "solve '[[-1,4,-6],[2,-3,-2]]'",
            "Try **[[-1,4,-6],[2,-3,-2]]** (3)",
            "int d[][3] =\n{{-1,4,-6},{2,-3,-2}};",
        ],
    );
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
    assert_refused(&[
        (
            "-1 4 -6\n2 -3 -2\nPath: [(0,0),(0,1)]",
            "AMBIGUOUS_INPUT 1:1 the grid may be the rows",
        ),
        (
            "# moves [[0,1],[1,0]]\n-1,4,-6\n2,-3,-2",
            "AMBIGUOUS_INPUT 2:1 the grid may be the rows",
        ),
    ]);
    assert_read(
        GRID,
        &[
            "2 3\nd = [[-1,4,-6],[2,-3,-2]]\n3",
            "-1 (K) 4 -6\n2 -3 -2 (P)\nd = [[-1,4,-6],[2,-3,-2]]",
        ],
    );
    for (text, expected) in [
        (
            "id,grid\n7,\"[[-1,2]]\"\n8,\"oops\"\n9,\"[[-9]]\"",
            &[(2, true), (3, false), (4, true)][..],
        ),
        (
            "id,grid\n7,\"[[-1,2]]\"\n8,\n9,",
            &[(2, true), (3, false), (4, false)],
        ),
        ("8,oops\n9,\"[[-9]]\"", &[(1, false), (2, true)]),
        (
            "a = [[1]]\nb = None\nc = [[2]]",
            &[(1, true), (2, false), (3, true)],
        ),
        (
            "Input: [[1]]\nOutput: 1\nInput: [[2]]\nOutput: 1",
            &[(1, true), (3, true)],
        ),
    ] {
        let entries = reader(text, Options::default()).map(Result::unwrap);
        let found: Vec<_> = entries
            .map(|entry| (entry.line, entry.grid.is_ok()))
            .collect();
        assert_eq!(found, expected, "{text}");
    }
}
