//! The lines of an output that a resumed job keeps.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
    sync::Arc,
};

use super::{
    LineCount,
    old_lines::{Comparison, StoredLine, Verdict},
};
use crate::cli::{
    batch::{
        Spec, reading,
        resume::{VERSION, refusal},
    },
    console::say,
    error::{Error, cannot},
};

/// Counts the output's good lines, and cuts off what a kill or a power cut left after them.
///
/// If an older `version` began it, the lines from the first that would now differ are cut off too,
/// but only once it is known that all their answers will be given again.
pub fn keep(
    file: &File,
    output: &Path,
    spec: &Arc<Spec>,
    version: u64,
) -> Result<LineCount, Error> {
    let name = output.display();
    let mut reader = BufReader::with_capacity(256 << 10, file);
    let mut comparison = Comparison::new(reading::entries(spec.clone()), &spec.inputs, version);
    let mut text = Vec::new();
    let mut lines_read = 0;
    let mut kept = LineCount::default();
    let mut kept_bytes = 0;
    while read_line(&mut reader, &mut text).map_err(cannot("read", &name))? {
        let index = lines_read;
        lines_read += 1;
        let line = serde_json::from_slice::<StoredLine<'_>>(&text).ok();
        let Some(line) = line.filter(|line| line.index == index) else {
            let why = format!("its line {lines_read} is not the answer with index {index}");
            return Err(refusal(output, &why));
        };
        let verdict = if version < VERSION {
            comparison.judge(&line)?
        } else {
            Verdict::Keep
        };
        let all_before_are_kept = kept.lines == index;
        match verdict {
            Verdict::Keep if all_before_are_kept => {
                kept.lines += 1;
                kept.errors += u64::from(line.min_health.is_none());
                kept_bytes += text.len() as u64;
            }
            Verdict::Keep | Verdict::Redo => {}
            Verdict::Refuse(why) => {
                let why = format!(
                    "an earlier release began it, and this one does not give the answer on its \
                     line {lines_read}: {why}"
                );
                return Err(refusal(output, &why));
            }
        }
    }
    if kept.lines < lines_read {
        say(format_args!(
            "{name}: an earlier release began it, and this one reads the input differently from \
             line {} of the output on; solving from there",
            kept.lines + 1
        ));
    }
    file.set_len(kept_bytes).map_err(cannot("write", &name))?;
    Ok(kept)
}

/// Reads the next line, unless the file ends in it or has a NUL in it. After a power cut, blocks
/// that never reached the disk read as NUL, which JSON never holds.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let chunk = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', 0, chunk);
        let length = end.map_or(chunk.len(), |end| end + 1);
        line.extend_from_slice(&chunk[..length]);
        reader.consume(length);
        if end.is_some() || length == 0 {
            return Ok(line.ends_with(b"\n"));
        }
    }
}
