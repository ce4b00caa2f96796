//! The bounded decoder reads what prost reads, however a message is written.

use dungeon_solver::wire::pb;
use fastrand::Rng;
use prost::Message;

use crate::parity::assert_agrees_with_prost;

/// Writes messages in ways that are legal, but that no stock encoder chooses.
struct Writer(Rng);

type Field = Vec<u8>;

impl Writer {
    /// Sometimes padded, up to the full ten bytes.
    fn varint(&mut self, value: u64) -> Vec<u8> {
        let needed = (value | 1).ilog2() as usize / 7 + 1;
        let length = if self.0.u8(..20) == 0 {
            self.0.usize(needed..=10)
        } else {
            needed
        };
        let byte =
            |at: usize| (value >> (7 * at)) as u8 & 0x7f | if at + 1 < length { 0x80 } else { 0 };
        (0..length).map(byte).collect()
    }

    fn number(&mut self, field: u64, value: u64) -> Field {
        [self.varint(field << 3), self.varint(value)].concat()
    }

    fn bytes(&mut self, field: u64, bytes: &[u8]) -> Field {
        [
            &self.varint(field << 3 | 2),
            &self.varint(bytes.len() as u64),
            bytes,
        ]
        .concat()
    }

    fn unknown(&mut self) -> Field {
        let field = self.0.u64(5..1 << 29);
        match self.0.u8(..5) {
            0 => self.number(field, u64::MAX),
            1 => [self.varint(field << 3 | 1), vec![9; 8]].concat(),
            2 => self.bytes(field, &[0x0a, 0xff]),
            3 => [
                self.varint(field << 3 | 3),
                self.unknown(),
                self.varint(field << 3 | 4),
            ]
            .concat(),
            _ => [self.varint(field << 3 | 5), vec![9; 4]].concat(),
        }
    }

    /// Shuffled, with unknown fields among them.
    fn message(&mut self, mut fields: Vec<Field>) -> Vec<Field> {
        while self.0.u8(..4) == 0 {
            fields.push(self.unknown());
        }
        self.0.shuffle(&mut fields);
        fields
    }

    /// A message as one field, or as two that the reader must merge.
    fn merged(&mut self, field: u64, inner: Vec<Field>) -> Vec<Field> {
        let inner = self.message(inner);
        let cut = self.0.usize(..=inner.len());
        if self.0.bool() {
            return vec![self.bytes(field, &inner.concat())];
        }
        vec![
            self.bytes(field, &inner[..cut].concat()),
            self.bytes(field, &inner[cut..].concat()),
        ]
    }

    /// Cells of every width, in runs and one to a field.
    fn row(&mut self, mut cells: usize) -> Field {
        let mut fields = Vec::new();
        let widest = self.0.choice([7, 14, 32, 64]).unwrap();
        while cells > 0 {
            let count = self.0.usize(..=cells);
            let run: Vec<_> = (0..count)
                .map(|_| self.0.u64(..) >> (64 - self.0.u32(1..=widest)))
                .collect();
            if self.0.u8(..4) == 0 {
                fields.extend(run.iter().map(|&cell| self.number(1, cell)));
            } else {
                let packed: Vec<_> = run.iter().flat_map(|&cell| self.varint(cell)).collect();
                fields.push(self.bytes(1, &packed));
            }
            cells -= count;
        }
        let row = self.message(fields).concat();
        self.bytes(1, &row)
    }

    fn packed(&mut self, field: u64) -> Vec<Field> {
        let rows = self.0.u64(..5);
        let cols = self.0.u64(..5);
        let cell_type = self.0.u64(1..=4);
        let cells: Vec<_> = (0..(rows * cols) << (cell_type - 1))
            .map(|_| self.0.u8(..))
            .collect();
        let mut fields = vec![
            self.number(1, rows | 1 << 40),
            self.number(2, cols),
            self.number(3, cell_type),
            self.bytes(4, &cells),
        ];
        if self.0.u8(..8) == 0 {
            fields.push(self.number(2, 3));
        }
        self.merged(field, fields)
    }

    fn item(&mut self) -> Vec<u8> {
        let form = self.0.u8(..20);
        let cols = self.0.usize(..150);
        let mut grid = if form < 8 { self.packed(2) } else { vec![] };
        for _ in 0..if form > 6 { self.0.usize(..4) } else { 0 } {
            let ragged = self.0.u8(..20) == 0;
            grid.push(self.row(cols + usize::from(ragged)));
        }
        let mut fields = self.merged(1, grid);
        for _ in 0..self.0.u8(..4) {
            let flag = self.0.u64(2..=3);
            let value = self.0.u64(..3) << 33;
            fields.extend([
                self.number(flag, value),
                self.bytes(4, format!("é{value}").as_bytes()),
            ]);
        }
        self.message(fields).concat()
    }

    /// A stack of mixed shapes, with its lists in runs and one to a field.
    fn stack(&mut self) -> Vec<u8> {
        let shapes: Vec<_> = (0..self.0.u8(1..9))
            .map(|_| [self.0.u64(1..4), self.0.u64(1..200)])
            .collect();
        let cells: Vec<_> = (0..shapes.iter().map(|[rows, cols]| rows * cols).sum())
            .map(|_: u64| self.0.u8(..))
            .collect();
        let grids = vec![self.number(3, 1), self.bytes(4, &cells)];
        let mut fields = self.merged(2, grids);
        let with_route = self.0.u64(..3);
        fields.extend([
            self.number(1, shapes.len() as u64),
            self.number(5, with_route),
        ]);
        for run in shapes.chunks(self.0.usize(1..5)) {
            for list in 0..2 {
                let sides = run.iter().map(|shape| shape[list] | 1 << 35);
                if self.0.bool() {
                    fields.extend(sides.map(|side| self.number(3 + list as u64, side)));
                } else {
                    let packed: Vec<_> = sides.flat_map(|side| self.varint(side)).collect();
                    fields.push(self.bytes(3 + list as u64, &packed));
                }
            }
        }
        fields.concat()
    }

    fn request(&mut self) -> Vec<u8> {
        let fields = match self.0.u8(..6) {
            5 => return self.stack(),
            0 => [self.packed(2), vec![self.number(1, 1)]].concat(),
            1 => [
                self.packed(3),
                vec![self.number(1, 9), self.number(2, 7), self.number(4, 1)],
            ]
            .concat(),
            2 => [self.item(), self.item()]
                .map(|item| self.bytes(1, &item))
                .into(),
            _ => return self.item(),
        };
        self.message(fields).concat()
    }
}

#[test]
fn unusual_encodings_read_alike() {
    let found =
        (0..10_000).map(|seed| assert_agrees_with_prost(&Writer(Rng::with_seed(seed)).request()));
    let good = found.fold([0, 0], |sum, found| [sum[0] + found[0], sum[1] + found[1]]);
    assert!(
        good[0] > 1000 && good[1] > 5000,
        "the requests held only {good:?} grids"
    );
}

/// Rows of one- and two-byte varints take the vector path, unless a single cell is wider.
#[test]
fn short_cells_read_alike_at_every_length() {
    let mut rng = Rng::with_seed(1);
    for (cols, turn) in (1..100).flat_map(|cols| (0..40).map(move |turn| (cols, turn))) {
        let long_share = rng.choice([0, 1, 5, 9, 10]).unwrap();
        let mut cell = || match rng.u8(..10) < long_share {
            true => rng.choice([-8192, -4097, -65, 64, 300, 8191]).unwrap(),
            false => rng.i32(-64..64),
        };
        let mut row = || pb::Row {
            cells: (0..cols).map(|_| cell()).collect(),
        };
        let mut rows = vec![row(), row(), row()];
        if turn % 4 == 0 {
            rows[turn % 3].cells[rng.usize(..cols)] = rng.choice([-8193, 8192]).unwrap();
        }
        let grid = Some(pb::Grid { rows, packed: None });
        let request = pb::SolveRequest {
            grid,
            ..Default::default()
        };
        assert_eq!(assert_agrees_with_prost(&request.encode_to_vec())[0], 1);
    }
}

#[test]
fn damaged_messages_read_alike_or_fail_alike() {
    for seed in 0..30_000 {
        let mut writer = Writer(Rng::with_seed(seed));
        let mut bytes = writer.request();
        let rng = &mut writer.0;
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            2 => bytes[at] ^= 1 << rng.u8(..8),
            _ => bytes[at..]
                .iter_mut()
                .take(rng.usize(7..12))
                .for_each(|byte| *byte |= 0x80),
        }
        assert_agrees_with_prost(&bytes);
    }
}

#[test]
fn endless_groups_do_not_overflow_the_stack() {
    assert!(dungeon_solver::wire::decode::info_request(&vec![0x2b; 1 << 20]).is_err());
}
