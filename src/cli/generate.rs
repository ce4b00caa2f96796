//! `dungeon generate`: random grids, written as they are drawn.

use std::{
    io::{self, IsTerminal, Write},
    num::NonZeroU64,
};

use super::{
    console::print,
    error::Error,
    random::{self, RandomCells, Size},
};

#[derive(clap::Args)]
pub struct Args {
    /// How many grids
    #[arg(long, value_name = "N", default_value = "1")]
    count: NonZeroU64,
    /// How to write them
    #[arg(long, default_value = "jsonl")]
    format: Format,
    #[command(flatten)]
    grids: random::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One line a grid, with its number as its id
    #[value(alias = "json")]
    Jsonl,
    /// A NumPy array: two dimensions for one grid, three for more
    Npy,
}

pub fn run(args: Args) -> Result<(), Error> {
    let cells = RandomCells::new(&args.grids)?;
    match args.format {
        Format::Jsonl => print(|out| write_jsonl(out, &args, cells)),
        Format::Npy if io::stdout().is_terminal() => Err(Error::Usage(
            ".npy is binary; redirect the output to a file".into(),
        )),
        Format::Npy => print(|out| write_npy(out, &args, cells)),
    }
}

fn write_jsonl(out: &mut impl Write, args: &Args, mut cells: RandomCells) -> io::Result<()> {
    let Size { rows, cols } = args.grids.size;
    for id in 0..args.count.get() {
        write!(out, r#"{{"id":{id},"grid":["#)?;
        for row in 0..rows {
            out.write_all(if row == 0 { b"[" } else { b",[" })?;
            for col in 1..=cols {
                serde_json::to_writer(&mut *out, &cells.draw())?;
                out.write_all(if col == cols { b"]" } else { b"," })?;
            }
        }
        out.write_all(b"]}\n")?;
    }
    Ok(())
}

fn write_npy(out: &mut impl Write, args: &Args, mut cells: RandomCells) -> io::Result<()> {
    // Version 1.0, and a header of 118 bytes: room for any shape, and the cells start at 128.
    const PREFIX: &[u8] = b"\x93NUMPY\x01\x00\x76\x00";
    let count = args.count.get();
    let size = args.grids.size;
    let Size { rows, cols } = size;
    let width = cells.cell_type().size();
    let stack = if count > 1 {
        format!("{count}, ")
    } else {
        String::new()
    };
    let header = format!(
        "{{'descr': '<i{width}', 'fortran_order': False, 'shape': ({stack}{rows}, {cols}), }}"
    );
    out.write_all(PREFIX)?;
    writeln!(out, "{header:<117}")?;
    for _ in 0..count {
        for _ in 0..size.cells() {
            out.write_all(&cells.draw().to_le_bytes()[..width])?;
        }
    }
    Ok(())
}
