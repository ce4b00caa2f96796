//! `--picture`: a heat map with the route on it, above the health along that route.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use super::{
    Journey,
    heat_map::{HeatMap, SHADES},
    svg::{INK, Point, dot, frame, line, points, text},
};
use crate::client::{CallResult, Source};

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 60.0;
const PLOT_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const MAP_TOP: f64 = 76.0;
const LARGEST_TILE: f64 = 88.0;
const THINNEST_MAP: f64 = 32.0;
const CURVE_HEIGHT: f64 = 130.0;

const FAINT: &str = "#5c6370";
const GOLD: &str = "#ffc53d";

const BOLD: &str = r#"font-weight="bold""#;
const CENTRED: &str = r#"text-anchor="middle""#;
const RIGHT_ALIGNED: &str = r#"text-anchor="end""#;

pub fn draw(source: &Source, journey: &Journey) -> CallResult<String> {
    let map = HeatMap::read(source)?;
    let room = (PLOT_WIDTH / map.rows.max(map.cols) as f64).min(LARGEST_TILE);
    let side = |rooms: usize| (room * rooms as f64).round().max(THINNEST_MAP);
    let width = side(map.cols);
    let picture = Picture {
        journey,
        left: ((WIDTH - width) / 2.0).round(),
        width,
        height: side(map.rows),
        map,
    };
    Ok(picture.to_string())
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

fn faint() -> String {
    format!(r#"fill="{FAINT}""#)
}

struct Picture<'a> {
    map: HeatMap,
    journey: &'a Journey,
    /// The place and the size of the heat map.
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

    fn centre(&self, row: usize, col: usize) -> Point {
        let (width, height) = self.room_size();
        let x = self.left + (col as f64 + 0.5) * width;
        let y = MAP_TOP + (row as f64 + 0.5) * height;
        (x, y)
    }

    fn heading(&self, out: &mut impl Write) -> fmt::Result {
        let HeatMap { rows, cols, .. } = self.map;
        let title = format!("Least starting health: {}", self.journey.min_health);
        writeln!(out, "<title>{title}</title>")?;
        let large = format!(r#"font-size="20" {BOLD}"#);
        text(out, (MARGIN, 34.0), &large, title)?;
        let mut size = format!("{rows} × {cols} rooms");
        if self.map.is_averaged() {
            write!(
                size,
                ", averaged to {} × {}",
                self.map.tiles_down, self.map.tiles_across
            )?;
        }
        text(out, (MARGIN, 56.0), &faint(), size)
    }

    /// One path a shade, which takes a fraction of the bytes of one rectangle a tile.
    fn tiles(&self, out: &mut impl Write) -> fmt::Result {
        let across = self.map.tiles_across;
        let mut paths = BTreeMap::<_, String>::new();
        for (tile, &mean) in self.map.means.iter().enumerate() {
            let path = paths.entry(self.map.shade(mean)).or_default();
            write!(path, "M{} {}h1v1h-1z", tile % across, tile / across)?;
        }
        let tile_width = self.width / across as f64;
        let tile_height = self.height / self.map.tiles_down as f64;
        let scale = format!("scale({tile_width:.5} {tile_height:.5})");
        let place = format!("translate({} {MAP_TOP}) {scale}", self.left);
        writeln!(
            out,
            r#"<g transform="{place}" shape-rendering="crispEdges">"#
        )?;
        for (shade, path) in paths {
            let fill = shade.map_or(FAINT.into(), colour);
            writeln!(out, r#"<path fill="{fill}" d="{path}"/>"#)?;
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

        // The cells are written in if the longest can be read. The lowest room is marked anyway.
        let lengths = self.map.rooms().map(|mean| mean.to_string().len());
        let longest = lengths.max().unwrap_or(1);
        let font_size = (room * 1.05 / longest as f64).min(room * 0.4).min(20.0);
        if font_size >= 7.0 && !self.map.is_averaged() {
            return self.numbers(out, room, font_size);
        }
        if let Some(lowest) = self.journey.lowest {
            let step = steps[lowest];
            dot(out, self.centre(step.row, step.col), 6.0, GOLD)?;
        }
        Ok(())
    }

    fn numbers(&self, out: &mut impl Write, room: f64, font_size: f64) -> fmt::Result {
        writeln!(out, r#"<g font-size="{font_size:.1}" {CENTRED}>"#)?;
        for (tile, cell) in self.map.means.iter().enumerate() {
            let row = tile / self.map.cols;
            let col = tile % self.map.cols;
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
            let x = WIDTH / 2.0 + (f64::from(shade) - 0.5) * SWATCH;
            let fill = colour(shade);
            let size = format!(r#"width="{SWATCH}" height="{SWATCH}""#);
            writeln!(out, r#"<rect x="{x}" y="{top}" {size} fill="{fill}"/>"#)?;
        }
        let reach = f64::from(SHADES + 1) * SWATCH;
        let baseline = top + SWATCH - 1.5;
        let extreme = self.map.extreme;
        text(
            out,
            (WIDTH / 2.0 - reach, baseline),
            RIGHT_ALIGNED,
            -extreme,
        )?;
        if let Some(highest) = self.map.walls().reduce(f64::max) {
            let label = format!("■ {highest:.0} or less");
            text(out, (MARGIN, baseline), &faint(), label)?;
        }
        let label = format!("+{extreme}");
        text(out, (WIDTH / 2.0 + reach, baseline), "", label)
    }

    fn curve(&self, out: &mut impl Write, top: f64) -> fmt::Result {
        let journey = self.journey;
        let rooms = journey.steps.len();
        // The health after each number of rooms, from none to all.
        let mut healths = vec![journey.min_health];
        healths.extend(journey.steps.iter().map(|step| step.health));
        let highest = healths.iter().copied().max().unwrap_or(1);
        let right = MARGIN + PLOT_WIDTH;
        let bottom = top + CURVE_HEIGHT;
        let place = |rooms_crossed: usize| {
            let x = MARGIN + PLOT_WIDTH * rooms_crossed as f64 / rooms as f64;
            let y = bottom - CURVE_HEIGHT * healths[rooms_crossed] as f64 / highest as f64;
            (x, y)
        };

        let above = top - 12.0;
        let faint_right = format!("{} {RIGHT_ALIGNED}", faint());
        text(out, (MARGIN, above), BOLD, "Health along the route")?;
        text(
            out,
            (right, above),
            &faint_right,
            format!("highest: {highest}"),
        )?;
        frame(out, (MARGIN, top), (PLOT_WIDTH, CURVE_HEIGHT))?;

        let points = points((0..=rooms).map(place));
        let corners = format!("{right},{bottom} {MARGIN},{bottom}");
        writeln!(
            out,
            r#"<polygon points="{points}{corners}" fill="{INK}" opacity="0.08"/>"#
        )?;
        line(out, "health", &points, INK, 2.0)?;
        let lowest = journey.lowest.map_or(0, |step| step + 1);
        dot(out, place(lowest), 6.0, GOLD)?;

        let below = bottom + 22.0;
        text(out, (MARGIN, below), &faint(), "start")?;
        text(out, (right, below), &faint_right, format!("room {rooms}"))?;
        text(
            out,
            (WIDTH / 2.0, below),
            CENTRED,
            journey.describe_lowest(),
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
