//! Walks the fields of an encoded protobuf message, without allocating.

use crate::wire::Error;

/// How deep unknown groups may nest, as in prost.
const MAX_GROUP_DEPTH: u32 = 100;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    /// A wire type that the schema has no use for.
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    /// The message's name, for errors.
    message: &'static str,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn of(message: &'static str, encoded: &'a [u8]) -> Self {
        Self {
            message,
            rest: encoded,
        }
    }

    /// The fields that have not been taken, as they are encoded.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    /// The next field's number and value.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u32, Value<'a>)>, Error> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (number, wire_type) = self.key()?;
        let value = match wire_type {
            0 => Value::Varint(self.varint()?),
            2 => Value::Bytes(self.delimited()?),
            _ => {
                // On a copy, so that `self` can stay in registers.
                let mut copy = *self;
                copy.skip(number, wire_type, 0)?;
                *self = copy;
                Value::Skipped
            }
        };
        Ok(Some((number, value)))
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Error> {
        if let [byte @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(u64::from(*byte));
        }
        if let [low, high @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(u64::from(low & 0x7f) | u64::from(*high) << 7);
        }
        let mut value = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            // The tenth byte has room for one bit.
            let highest_last_byte = if index < 9 { 0x7f } else { 1 };
            if byte <= highest_last_byte {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(self.malformed("a number is cut short or longer than 64 bits"))
    }

    #[inline]
    pub fn wrong_type(&self) -> Error {
        self.malformed("a field has another wire type than the schema gives it")
    }

    #[inline]
    pub fn malformed(&self, cause: &'static str) -> Error {
        Error::Malformed {
            place: self.message,
            cause,
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<(u32, u32), Error> {
        if let [key @ 8..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok((u32::from(key >> 3), u32::from(key & 7)));
        }
        match u32::try_from(self.varint()?) {
            Ok(key @ 8..) => Ok((key >> 3, key & 7)),
            _ => Err(self.malformed("a field number is out of range")),
        }
    }

    #[inline(always)]
    fn delimited(&mut self) -> Result<&'a [u8], Error> {
        let length = self.varint()?;
        self.take(usize::try_from(length).unwrap_or(usize::MAX))
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Error> {
        self.rest
            .split_off(..length)
            .ok_or_else(|| self.malformed("a field is cut short"))
    }

    #[cold]
    fn skip(&mut self, number: u32, wire_type: u32, depth: u32) -> Result<(), Error> {
        match wire_type {
            0 => self.varint().map(drop),
            1 => self.take(8).map(drop),
            2 => self.delimited().map(drop),
            3 if depth == MAX_GROUP_DEPTH => Err(self.malformed("groups are nested too deep")),
            3 => loop {
                match self.key()? {
                    (end, 4) if end == number => return Ok(()),
                    (inner, wire_type) => self.skip(inner, wire_type, depth + 1)?,
                }
            },
            5 => self.take(4).map(drop),
            _ => Err(self.malformed("a field has an impossible wire type")),
        }
    }
}
