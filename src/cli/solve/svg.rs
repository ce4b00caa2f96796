//! The few SVG elements that the picture is made of.

use std::fmt::{self, Write};

pub const INK: &str = "#1f2430";

pub type Point = (f64, f64);

/// A `points` attribute, without the points that are too close to the one before to be seen.
pub fn points(points: impl Iterator<Item = Point>) -> String {
    let mut points: Vec<Point> = points.collect();
    points.dedup_by(|(x, y), (last_x, last_y)| (*x - *last_x).hypot(*y - *last_y) < 0.5);
    points
        .iter()
        .map(|(x, y)| format!("{x:.1},{y:.1} "))
        .collect()
}

pub fn line(out: &mut impl Write, id: &str, points: &str, colour: &str, width: f64) -> fmt::Result {
    let stroke = format!(r#"stroke="{colour}" stroke-width="{width:.1}" stroke-linejoin="round""#);
    writeln!(
        out,
        r#"<polyline id="{id}" points="{points}" fill="none" {stroke}/>"#
    )
}

pub fn dot(out: &mut impl Write, (x, y): Point, radius: f64, fill: &str) -> fmt::Result {
    let paint = format!(r#"fill="{fill}" stroke="{INK}" stroke-width="1.5""#);
    writeln!(
        out,
        r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" {paint}/>"#
    )
}

pub fn frame(out: &mut impl Write, (x, y): Point, (width, height): (f64, f64)) -> fmt::Result {
    let paint = r##"fill="none" stroke="#c4c9d2""##;
    writeln!(
        out,
        r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {paint}/>"#
    )
}

/// Only numbers and our own words are ever drawn, so nothing needs escaping.
pub fn text(
    out: &mut impl Write,
    (x, y): Point,
    style: &str,
    words: impl fmt::Display,
) -> fmt::Result {
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" {style}>{words}</text>"#)
}
