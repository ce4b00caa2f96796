//! `--picture`: a heat map with the route on it, above the health along that route.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use super::{
    Journey,
    heat_map::{HeatMap, SHADES},
};
use crate::client::{CallResult, Source};

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 60.0;
const PLOT_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const MAP_TOP: f64 = 76.0;
const LARGEST_TILE: f64 = 88.0;
const THINNEST_MAP: f64 = 32.0;
const CURVE_HEIGHT: f64 = 130.0;

const INK: &str = "#1f2430";
const FAINT: &str = "#5c6370";
const GOLD: &str = "#ffc53d";

pub fn draw(source: &Source, journey: &Journey) -> CallResult<String> {
    let map = HeatMap::read(source)?;
    let room = (PLOT_WIDTH / map.rows.max(map.cols) as f64).min(LARGEST_TILE);
    let side = |rooms: usize| (room * rooms as f64).round().max(THINNEST_MAP);
    let (width, height) = (side(map.cols), side(map.rows));
    Ok(Picture {
        map,
        journey,
        left: ((WIDTH - width) / 2.0).round(),
        width,
        height,
    }
    .to_string())
}

/// Red for loss and blue for gain, pale enough to write on.
fn colour(shade: i32) -> String {
    let deepest = if shade < 0 {
        [226, 94, 78]
    } else {
        [74, 149, 214]
    };
    let [red, green, blue] = deepest.map(|deep| 247 + (deep - 247) * shade.abs() / SHADES);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

struct Picture<'a> {
    map: HeatMap,
    journey: &'a Journey,
    left: f64,
    width: f64,
    height: f64,
}

impl Picture<'_> {
    fn room_size(&self) -> (f64, f64) {
        (
            self.width / self.map.cols as f64,
            self.height / self.map.rows as f64,
        )
    }

    fn centre(&self, row: usize, col: usize) -> (f64, f64) {
        let (width, height) = self.room_size();
        (
            self.left + (col as f64 + 0.5) * width,
            MAP_TOP + (row as f64 + 0.5) * height,
        )
    }

    fn heading(&self, out: &mut impl Write) -> fmt::Result {
        let HeatMap { rows, cols, .. } = self.map;
        let title = format!("Least starting health: {}", self.journey.min_health);
        writeln!(out, "<title>{title}</title>")?;
        text(
            out,
            (MARGIN, 34.0),
            r#"font-size="20" font-weight="bold""#,
            title,
        )?;
        let mut size = format!("{rows} × {cols} rooms");
        if self.map.is_averaged() {
            write!(
                size,
                ", averaged to {} × {}",
                self.map.tiles_down, self.map.tiles_across
            )?;
        }
        text(out, (MARGIN, 56.0), &format!(r#"fill="{FAINT}""#), size)
    }

    /// One path a shade, which takes a fraction of the bytes of one rectangle a tile.
    fn tiles(&self, out: &mut impl Write) -> fmt::Result {
        let (across, mut paths) = (self.map.tiles_across, BTreeMap::<_, String>::new());
        for (tile, &mean) in self.map.means.iter().enumerate() {
            let path = paths.entry(self.map.shade(mean)).or_default();
            write!(path, "M{} {}h1v1h-1z", tile % across, tile / across)?;
        }
        let (x, y) = (
            self.width / across as f64,
            self.height / self.map.tiles_down as f64,
        );
        let place = format!("translate({} {MAP_TOP}) scale({x:.5} {y:.5})", self.left);
        writeln!(
            out,
            r#"<g transform="{place}" shape-rendering="crispEdges">"#
        )?;
        for (shade, path) in paths {
            writeln!(
                out,
                r#"<path fill="{}" d="{path}"/>"#,
                shade.map_or(FAINT.into(), colour)
            )?;
        }
        writeln!(out, "</g>")?;
        frame(out, (self.left, MAP_TOP), (self.width, self.height))
    }

    fn route(&self, out: &mut impl Write) -> fmt::Result {
        let (width, height) = self.room_size();
        let room = width.min(height);
        let steps = &self.journey.steps;
        let points = points(steps.iter().map(|step| self.centre(step.row, step.col)));
        let stroke = (room / 8.0).clamp(2.5, 6.0);
        line(out, "route-edge", &points, "#fff", stroke + 2.5)?;
        line(out, "route", &points, INK, stroke)?;

        let longest = self
            .map
            .rooms()
            .map(|mean| mean.to_string().len())
            .max()
            .unwrap_or(1);
        let font_size = (room * 1.05 / longest as f64).min(room * 0.4).min(20.0);
        if font_size >= 7.0 && !self.map.is_averaged() {
            return self.numbers(out, room, font_size);
        }
        let lowest = self.journey.lowest.map(|step| steps[step]);
        lowest.map_or(Ok(()), |step| {
            dot(out, self.centre(step.row, step.col), 6.0, GOLD)
        })
    }

    fn numbers(&self, out: &mut impl Write, room: f64, font_size: f64) -> fmt::Result {
        writeln!(
            out,
            r#"<g font-size="{font_size:.1}" text-anchor="middle">"#
        )?;
        for (tile, cell) in self.map.means.iter().enumerate() {
            let (row, col) = (tile / self.map.cols, tile % self.map.cols);
            let (x, y) = self.centre(row, col);
            if let Some(step) = self.journey.step_at(row, col) {
                let fill = if Some(step) == self.journey.lowest {
                    GOLD
                } else {
                    "#fff"
                };
                dot(out, (x, y), (room * 0.38).min(font_size * 4.0), fill)?;
            }
            if self.map.shade(*cell).is_some() {
                text(out, (x, y + font_size * 0.35), "", cell)?;
            }
        }
        writeln!(out, "</g>")
    }

    fn legend(&self, out: &mut impl Write, top: f64) -> fmt::Result {
        const SWATCH: f64 = 12.0;
        for shade in -SHADES..=SHADES {
            let (x, fill) = (
                WIDTH / 2.0 + (f64::from(shade) - 0.5) * SWATCH,
                colour(shade),
            );
            let size = format!(r#"width="{SWATCH}" height="{SWATCH}""#);
            writeln!(out, r#"<rect x="{x}" y="{top}" {size} fill="{fill}"/>"#)?;
        }
        let (reach, extreme) = (f64::from(SHADES + 1) * SWATCH, self.map.extreme);
        let baseline = top + SWATCH - 1.5;
        text(
            out,
            (WIDTH / 2.0 - reach, baseline),
            r#"text-anchor="end""#,
            -extreme,
        )?;
        let walls = self
            .map
            .means
            .iter()
            .copied()
            .filter(|&mean| self.map.shade(mean).is_none());
        if let Some(highest) = walls.reduce(f64::max) {
            let style = format!(r#"fill="{FAINT}""#);
            text(
                out,
                (MARGIN, baseline),
                &style,
                format_args!("■ {highest:.0} or less"),
            )?;
        }
        text(
            out,
            (WIDTH / 2.0 + reach, baseline),
            "",
            format_args!("+{extreme}"),
        )
    }

    fn curve(&self, out: &mut impl Write, top: f64) -> fmt::Result {
        let Journey {
            min_health,
            steps,
            lowest,
        } = self.journey;
        let healths = || {
            [*min_health]
                .into_iter()
                .chain(steps.iter().map(|step| step.health))
        };
        let highest = healths().max().unwrap_or(1);
        let (right, bottom) = (MARGIN + PLOT_WIDTH, top + CURVE_HEIGHT);
        let place = |(rooms_crossed, health): (usize, i64)| {
            let x = MARGIN + PLOT_WIDTH * rooms_crossed as f64 / steps.len() as f64;
            (x, bottom - CURVE_HEIGHT * health as f64 / highest as f64)
        };
        text(
            out,
            (MARGIN, top - 12.0),
            r#"font-weight="bold""#,
            "Health along the route",
        )?;
        let end = format!(r#"fill="{FAINT}" text-anchor="end""#);
        text(
            out,
            (right, top - 12.0),
            &end,
            format_args!("highest: {highest}"),
        )?;
        frame(out, (MARGIN, top), (PLOT_WIDTH, CURVE_HEIGHT))?;

        let points = points(healths().enumerate().map(place));
        let corners = format!("{right},{bottom} {MARGIN},{bottom}");
        writeln!(
            out,
            r#"<polygon points="{points}{corners}" fill="{INK}" opacity="0.08"/>"#
        )?;
        line(out, "health", &points, INK, 2.0)?;
        let lowest = lowest.map_or((0, *min_health), |step| (step + 1, steps[step].health));
        dot(out, place(lowest), 6.0, GOLD)?;

        text(
            out,
            (MARGIN, bottom + 22.0),
            &format!(r#"fill="{FAINT}""#),
            "start",
        )?;
        text(
            out,
            (right, bottom + 22.0),
            &end,
            format_args!("room {}", steps.len()),
        )?;
        let middle = r#"text-anchor="middle""#;
        text(
            out,
            (WIDTH / 2.0, bottom + 22.0),
            middle,
            self.journey.describe_lowest(),
        )
    }
}

impl fmt::Display for Picture<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let legend_top = MAP_TOP + self.height + 14.0;
        let curve_top = legend_top + 60.0;
        let height = curve_top + CURVE_HEIGHT + 42.0;
        let size = format!(r#"width="{WIDTH}" height="{height}""#);
        let font = format!(r#"font-family="sans-serif" font-size="13" fill="{INK}""#);
        let view = format!(r#"viewBox="0 0 {WIDTH} {height}""#);
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} {view} {font}>"#
        )?;
        writeln!(out, r#"<rect {size} fill="white"/>"#)?;
        self.heading(out)?;
        self.tiles(out)?;
        self.route(out)?;
        self.legend(out, legend_top)?;
        self.curve(out, curve_top)?;
        writeln!(out, "</svg>")
    }
}

/// A `points` attribute, without the points that are too close to the one before to be seen.
fn points(points: impl Iterator<Item = (f64, f64)>) -> String {
    let mut points: Vec<(f64, f64)> = points.collect();
    points.dedup_by(|(x, y), (last_x, last_y)| (*x - *last_x).hypot(*y - *last_y) < 0.5);
    points
        .iter()
        .map(|(x, y)| format!("{x:.1},{y:.1} "))
        .collect()
}

fn line(out: &mut impl Write, id: &str, points: &str, colour: &str, width: f64) -> fmt::Result {
    let stroke = format!(r#"stroke="{colour}" stroke-width="{width:.1}" stroke-linejoin="round""#);
    writeln!(
        out,
        r#"<polyline id="{id}" points="{points}" fill="none" {stroke}/>"#
    )
}

fn dot(out: &mut impl Write, (x, y): (f64, f64), radius: f64, fill: &str) -> fmt::Result {
    let paint = format!(r#"fill="{fill}" stroke="{INK}" stroke-width="1.5""#);
    writeln!(
        out,
        r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" {paint}/>"#
    )
}

fn frame(out: &mut impl Write, (x, y): (f64, f64), (width, height): (f64, f64)) -> fmt::Result {
    let paint = r##"fill="none" stroke="#c4c9d2""##;
    writeln!(
        out,
        r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {paint}/>"#
    )
}

/// Only numbers and our own words are ever drawn, so nothing needs escaping.
fn text(
    out: &mut impl Write,
    (x, y): (f64, f64),
    style: &str,
    words: impl fmt::Display,
) -> fmt::Result {
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" {style}>{words}</text>"#)
}
