//! Holds the server's decoder to prost, for any bytes. The fuzzer runs this too.

use dungeon_solver::{
    solver::Grid,
    wire::{
        Error, Limits,
        decode::{self, BandRequest, BatchItems, Item, StackRequest},
        pb,
    },
};
use prost::Message;

/// A grid's cells, or the reason that it has none.
type Meaning = Result<Vec<Vec<i32>>, &'static str>;

const LIMITS: Limits = Limits::DEFAULTS;

/// Reads `bytes` as each kind of request, both ways, and returns how many good grids they held as a
/// `SolveRequest` and as a stack.
pub fn assert_agrees_with_prost(bytes: &[u8]) -> [usize; 2] {
    assert_eq!(
        decode::info_request(bytes).is_ok(),
        pb::GetInfoRequest::decode(bytes).is_ok()
    );

    let ours = Item::solve_request(bytes).ok().map(|item| read_item(&item));
    let stock = pb::SolveRequest::decode(bytes).ok();
    let solved = stock.map(|it| expect_item(String::new(), it.grid, it.with_route, it.with_table));
    assert_eq!(ours, solved);

    let mut items = BatchItems::new(bytes);
    let items = std::iter::from_fn(|| items.next_item().transpose());
    let ours = items
        .map(|item| Some(read_item(&item.ok()?)))
        .collect::<Option<Vec<_>>>();
    let stock = pb::SolveBatchRequest::decode(bytes).ok().map(|batch| {
        let items = batch.items.into_iter();
        items
            .map(|it| expect_item(it.id, it.grid, it.with_route, it.with_table))
            .collect()
    });
    assert_eq!(ours, stock);

    let ours = StackRequest::decode(bytes)
        .ok()
        .map(|stack| read_stack(&stack));
    let stacked = pb::SolveStackRequest::decode(bytes).ok().map(expect_stack);
    assert_eq!(ours, stacked);

    let ours = (BandRequest::decode(bytes).ok()).map(|it| {
        (
            it.total_rows as u32,
            it.first_row as u32,
            it.with_route,
            read(it.band.grid()),
        )
    });
    let stock = pb::SolveLargeRequest::decode(bytes).ok().map(|it| {
        (
            it.total_rows,
            it.first_row,
            it.with_route,
            expect_packed(it.band.unwrap_or_default()),
        )
    });
    assert_eq!(ours, stock);

    let solved = solved.map_or(0, |(_, meaning, _)| usize::from(meaning.is_ok()));
    [
        solved,
        stacked.flatten().map_or(0, |(grids, _)| grids.len()),
    ]
}

/// The grids and `with_route` of a stack that is accepted.
type StackMeaning = Option<(Vec<Meaning>, bool)>;

fn read_stack(stack: &StackRequest<'_>) -> StackMeaning {
    let plan = stack.plan(&LIMITS).ok()?;
    let grids: Vec<_> = stack.grids(plan).map(|grid| read(Ok(grid))).collect();
    if let Some(parts) = stack.stacks(plan, 9) {
        assert!(
            parts
                .flat_map(|part| part.grids())
                .map(|grid| read(Ok(grid)))
                .eq(grids.clone())
        );
    }
    Some((grids, stack.with_route))
}

fn expect_stack(stack: pb::SolveStackRequest) -> StackMeaning {
    let mut all = stack.grids?;
    let count = stack.count as usize;
    let size = [1, 2, 4].get((all.cell_type as usize).checked_sub(1)?)?;
    let shapes = match (stack.rows.len(), stack.cols.len(), all.rows, all.cols) {
        _ if count == 0 || count > all.cells.len() => return None,
        (0, 0, rows, cols) => vec![(rows, cols); count],
        (rows, cols, 0, 0) if rows == count && cols == count => {
            stack.rows.into_iter().zip(stack.cols).collect()
        }
        _ => return None,
    };
    let mut grids = Vec::new();
    for (rows, cols) in shapes {
        let bytes = (rows as usize * cols as usize).saturating_mul(*size);
        let cells = (bytes <= all.cells.len()).then(|| all.cells.split_to(bytes))?;
        grids.push(Ok(expect_packed(pb::PackedGrid {
            rows,
            cols,
            cells,
            ..all
        })
        .ok()?));
    }
    all.cells.is_empty().then_some((grids, stack.with_route))
}

fn read(grid: Result<Grid<'_>, Error>) -> Meaning {
    let grid = grid.map_err(|error| error.reason().as_str())?;
    Ok((0..grid.rows())
        .map(|row| (0..grid.cols()).map(|col| grid.cell(row, col)).collect())
        .collect())
}

fn read_item(item: &Item<'_>) -> (String, Meaning, Option<[bool; 2]>) {
    match item.problem(&LIMITS) {
        Ok(problem) => (
            item.id.into(),
            read(problem.grid(&mut vec![])),
            Some([problem.with_route, problem.with_table]),
        ),
        Err(error) => (item.id.into(), Err(error.reason().as_str()), None),
    }
}

fn expect_item(
    id: String,
    grid: Option<pb::Grid>,
    with_route: bool,
    with_table: bool,
) -> (String, Meaning, Option<[bool; 2]>) {
    let pb::Grid { rows, packed } = grid.unwrap_or_default();
    let meaning = match packed {
        _ if id.len() as u64 > LIMITS.max_id_bytes => Err("LIMIT_EXCEEDED"),
        Some(_) if !rows.is_empty() => Err("TWO_GRID_FORMS"),
        Some(packed) => expect_packed(packed),
        None if rows
            .iter()
            .any(|row| row.cells.len() != rows[0].cells.len()) =>
        {
            Err("RAGGED_GRID")
        }
        None if rows.iter().all(|row| row.cells.is_empty()) => Err("EMPTY_GRID"),
        None => Ok(rows.into_iter().map(|row| row.cells).collect()),
    };
    let flags = meaning.is_ok().then_some([with_route, with_table]);
    (id, meaning, flags)
}

fn expect_packed(packed: pb::PackedGrid) -> Meaning {
    let (rows, cols) = (packed.rows as usize, packed.cols as usize);
    let size = match packed.cell_type {
        _ if rows == 0 || cols == 0 => return Err("EMPTY_GRID"),
        known @ 1..=3 => 1 << (known - 1),
        _ => return Err("UNKNOWN_CELL_TYPE"),
    };
    if (rows * cols).checked_mul(size) != Some(packed.cells.len()) {
        return Err("SIZE_MISMATCH");
    }
    let cell = |mut bytes: &[u8]| prost::bytes::Buf::get_int_le(&mut bytes, size) as i32;
    Ok(packed
        .cells
        .chunks(cols * size)
        .map(|row| row.chunks(size).map(cell).collect())
        .collect())
}
