//! Writes solutions as protobuf, in one pass and into one buffer.
//!
//! prost measures a message once for each level that it is nested in, and then writes its numbers
//! a byte at a time. For a route or a table that costs more than finding it.

use bytes::{BufMut, Bytes};
use fearless_simd::{Level, dispatch};
use prost::Message;

use crate::{
    service::budget::Permit,
    wire::{grpc::Prefix, pb},
};

/// The most that a result takes beside its id and its lists, and the most that a route or a table
/// takes beside its lists: keys, lengths and single numbers.
pub const FRAMING_BYTES: usize = 48;

const VARINT: u8 = 0;
const DELIMITED: u8 = 2;

/// How many numbers of a list are encoded side by side.
const BLOCK: usize = 64;

/// One reply, behind its prefix.
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(Prefix::BYTES + bytes);
        buffer.extend([0; Prefix::BYTES]);
        Self(buffer)
    }

    /// Writes the one field of a `SolveResponse`.
    pub fn solve_response(&mut self, solution: &pb::Solution) {
        self.solution(1, solution);
    }

    /// Adds a result to a `SolveBatchResponse`.
    #[inline(always)]
    pub fn batch_result(
        &mut self,
        index: u64,
        id: &str,
        outcome: Result<&pb::Solution, &pb::ItemError>,
    ) {
        self.nested(
            1,
            #[inline(always)]
            |result| {
                result.number(1, index);
                result.text(2, id);
                match outcome {
                    Ok(solution) => result.solution(3, solution),
                    Err(error) => result.nested(4, |inner| inner.0.extend(error.encode_to_vec())),
                }
            },
        );
    }

    /// The bytes keep as much of `permit` as their buffer takes, until they are dropped.
    pub fn finish(self, permit: Permit) -> Bytes {
        let length = self.0.len();
        let mut buffer = self.0;
        buffer[1..Prefix::BYTES].copy_from_slice(&((length - Prefix::BYTES) as u32).to_be_bytes());
        // The room that is left over is held too, so the permit must count it.
        buffer.resize(buffer.capacity(), 0);
        permit.attach(buffer.into()).slice(..length)
    }

    #[inline(always)]
    fn solution(
        &mut self,
        field: u8,
        pb::Solution {
            min_health,
            route,
            table,
        }: &pb::Solution,
    ) {
        self.nested(
            field,
            #[inline(always)]
            |solution| {
                solution.number(1, *min_health as u64);
                if let Some(pb::Route { moves, health }) = route {
                    solution.nested(2, |route| {
                        route.text(1, moves);
                        route.numbers(2, health);
                    });
                }
                if let Some(pb::Table { rows, cols, needs }) = table {
                    solution.nested(3, |table| {
                        table.number(1, u64::from(*rows));
                        table.number(2, u64::from(*cols));
                        table.numbers(3, needs);
                    });
                }
            },
        );
    }

    #[inline(always)]
    fn number(&mut self, field: u8, number: u64) {
        if number != 0 {
            self.0.push(field << 3 | VARINT);
            varint(number, &mut self.0);
        }
    }

    #[inline(always)]
    fn text(&mut self, field: u8, text: &str) {
        if !text.is_empty() {
            self.nested(field, |inner| inner.0.extend_from_slice(text.as_bytes()));
        }
    }

    fn numbers(&mut self, field: u8, numbers: &[i64]) {
        if !numbers.is_empty() {
            self.nested(field, |Self(buffer)| {
                dispatch!(Level::new(), _ => varints(numbers, buffer));
            });
        }
    }

    /// Leaves one byte for the length, and moves the contents along if it turns out to need more.
    #[inline(always)]
    fn nested(&mut self, field: u8, write: impl FnOnce(&mut Self)) {
        self.0.extend_from_slice(&[field << 3 | DELIMITED, 0]);
        let start = self.0.len();
        write(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.insert_length(start, length),
        }
    }

    fn insert_length(&mut self, start: usize, length: usize) {
        let more = prost::length_delimiter_len(length) - 1;
        self.0.resize(self.0.len() + more, 0);
        self.0.copy_within(start..start + length, start + more);
        varint(length as u64, &mut &mut self.0[start - 1..]);
    }
}

#[inline(always)]
fn varint(mut number: u64, buffer: &mut impl BufMut) {
    while number >= 0x80 {
        buffer.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    buffer.put_u8(number as u8);
}

/// Appends varints. Their lengths cannot be predicted, so those of up to four bytes are made without
/// a branch, a block at a time, in loops that the compiler vectorises.
#[inline(always)]
fn varints(numbers: &[i64], buffer: &mut Vec<u8>) {
    let mut words = [0; BLOCK];
    let mut lengths = [0; BLOCK];
    let mut bytes = [0; 4 * BLOCK + 4];
    for block in numbers.chunks(BLOCK) {
        let mut all_bits = 0;
        for (word, &number) in words.iter_mut().zip(block) {
            *word = number as i32;
            all_bits |= number;
        }
        if all_bits >> 28 != 0 {
            block
                .iter()
                .for_each(|&number| varint(number as u64, buffer));
            continue;
        }
        for (word, length) in words.iter_mut().zip(&mut lengths) {
            (*word, *length) = short_varint(*word);
        }
        let mut end = 0;
        for (word, &length) in words.iter().zip(&lengths).take(block.len()) {
            // The remainder changes nothing, but spares a bounds check.
            bytes[end % (4 * BLOCK)..][..4].copy_from_slice(&word.to_le_bytes());
            end += length as usize;
        }
        buffer.extend_from_slice(&bytes[..end]);
    }
}

/// The varint of a number below 2^28, lowest byte first, and its length.
#[inline(always)]
fn short_varint(number: i32) -> (i32, u32) {
    let mut word = number;
    let mut length = 1;
    for byte in 1..4 {
        let goes_on = number >= 1 << (7 * byte);
        let flag = 1 << (8 * byte - 1);
        // Adding the higher bits to themselves moves them up, to make way for the flag.
        word = word.wrapping_add(word & -flag) | if goes_on { flag } else { 0 };
        length += u32::from(goes_on);
    }
    (word, length)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::wire::{Error, grpc, pb::batch_result::Outcome};

    /// Next to a power of two, where the length of a varint may change.
    fn number(rng: &mut Rng, bits: u32) -> i64 {
        (1 << rng.u32(..=bits)) - rng.i64(0..=1)
    }

    fn solution(rng: &mut Rng) -> pb::Solution {
        let bits = rng.choice([7, 27, 28, 62]).unwrap();
        let most = rng.choice([3, 130, 9000]).unwrap();
        let mut list = || (0..rng.usize(..most)).map(|_| number(rng, bits)).collect();
        let health = list();
        let needs = list();
        let route = pb::Route {
            moves: "R".repeat(rng.usize(..most)),
            health,
        };
        let table = pb::Table {
            rows: rng.u32(..),
            cols: rng.u32(..200),
            needs,
        };
        let route = rng.bool().then_some(route);
        let table = rng.bool().then_some(table);
        pb::Solution {
            min_health: number(rng, 62),
            route,
            table,
        }
    }

    #[test]
    fn writes_the_same_bytes_as_prost() {
        let rng = &mut Rng::with_seed(1);
        let mut batch = Writer::with_capacity(0);
        let mut results = Vec::new();
        for _ in 0..300 {
            let solution = solution(rng);
            let error = Error::Panic.to_item_error(false);
            let index = number(rng, 62) as u64;
            let id = "é".repeat(rng.usize(..70));
            let outcome = if rng.u8(..10) > 0 {
                Ok(&solution)
            } else {
                Err(&error)
            };
            batch.batch_result(index, &id, outcome);
            let outcome = outcome
                .cloned()
                .map_or_else(|it| Outcome::Error(it.clone()), Outcome::Solution);
            results.push(pb::BatchResult {
                index,
                id,
                outcome: Some(outcome),
            });

            let mut unary = Writer::with_capacity(100);
            unary.solve_response(&solution);
            let expected = grpc::encode(&pb::SolveResponse {
                solution: Some(solution),
            });
            assert!(unary.finish(Permit::Unmetered) == expected);
        }
        let expected = grpc::encode(&pb::SolveBatchResponse { results });
        assert!(batch.finish(Permit::Unmetered) == expected);
    }
}
