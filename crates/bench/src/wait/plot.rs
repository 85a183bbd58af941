//! CPU and delay against load, as an SVG picture.

use std::path::Path;

use fairwire_metronome::Wait;
use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::trial::Row;
use crate::Error;

/// In the order of [`Wait::ALL`], from Okabe and Ito's palette for every kind of colour vision.
const COLOURS: [RGBColor; 4] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(90, 90, 90),
    RGBColor(0, 158, 115),
];
const FONT: (&str, u32) = ("sans-serif", 16);

pub fn draw(path: &Path, rows: &[Row]) -> Result<(), Error> {
    let rows: Vec<_> = rows.iter().filter(|row| row.load.pps > 0).collect();
    let rates = rows.iter().map(|row| row.load.pps).minmax().into_option();
    let (least, most) = rates
        .filter(|(least, most)| least < most)
        .ok_or("a plot needs two loads above zero")?;
    let rates = least as f64..most as f64;
    let picture = SVGBackend::new(path, (1000, 420)).into_drawing_area();
    picture.fill(&WHITE)?;
    let (left, right) = picture.split_horizontally(500);
    panel(
        &left,
        "CPU, % of a core",
        rates.clone(),
        &rows,
        |row| Some(row.cpu_percent),
        true,
    )?;
    panel(
        &right,
        "Median delay, µs",
        rates,
        &rows,
        |row| Some(row.flowed.delays?.p50_us),
        false,
    )?;
    picture
        .present()
        .map_err(|error| format!("can't write {}: {error}", path.display()).into())
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    title: &str,
    rates: std::ops::Range<f64>,
    rows: &[&Row],
    value: impl Fn(&Row) -> Option<f64>,
    has_legend: bool,
) -> Result<(), Error> {
    let top = rows.iter().filter_map(|row| value(row)).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT.0, 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(40)
        .build_cartesian_2d(rates.log_scale(), 0.0..1.05 * top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(FONT)
        .x_desc("offered packets a second")
        .x_label_formatter(&|&rate| match rate {
            1e6.. => format!("{:.0}M", rate / 1e6),
            1e3.. => format!("{:.0}k", rate / 1e3),
            _ => format!("{rate:.0}"),
        })
        .y_label_formatter(&|value| format!("{value:.0}"))
        .draw()?;
    for (wait, colour) in Wait::ALL.into_iter().zip(COLOURS).rev() {
        let rows = rows.iter().filter(|row| row.wait == wait.name());
        let points = rows.filter_map(|row| Some((row.load.pps as f64, value(row)?)));
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style).point_size(3))?
            .label(wait.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if has_legend {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::MiddleLeft)
            .margin(16)
            .label_font(FONT);
        legend
            .background_style(WHITE)
            .border_style(BLACK.mix(0.3))
            .draw()?;
    }
    Ok(())
}
