//! The picture: rate above and delay below, over the same time.

use fairwire_config::Config;
use fairwire_config::units::{BitRate, Time};
use fairwire_sched::{ClassId, Nanos, Tree};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::timeline::{Bin, Timeline};

const SIZE: (u32, u32) = (1200, 720);
const LEGEND_WIDTH: u32 = 220;
const LEGEND_CHARACTERS: usize = 22;
const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const OTHERS: RGBColor = RGBColor(130, 130, 130);
const TOTAL: RGBColor = RGBColor(228, 228, 228);
const GRID: RGBAColor = RGBAColor(0, 0, 0, 0.1);
/// Shorter delays are drawn at this one, as a logarithmic axis has no zero.
const LEAST_DELAY_NS: f64 = 1e3;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Line {
    label: String,
    colour: RGBColor,
    bins: Vec<Bin>,
}

/// What both panels draw.
struct Picture {
    lines: Vec<Line>,
    total: Vec<Bin>,
    bin_ns: u64,
    /// The last bin also takes what is left of the run, which alone would be too short to show.
    bins: u32,
    span_ns: u64,
}

/// Draws a run that lasted `span_ns`, as SVG.
pub fn draw(
    title: &str,
    timeline: Timeline,
    span_ns: u64,
    config: &Config,
    tree: &Tree,
) -> anyhow::Result<String> {
    let picture = Picture::new(timeline, span_ns, config, tree);
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        page.fill(&WHITE)?;
        let page = page.margin(12, 8, 8, 8).titled(title, (FONT, 22))?;
        let (panels, legend) = page.split_horizontally(SIZE.0 - LEGEND_WIDTH);
        let (above, below) = panels.split_vertically(panels.dim_in_pixel().1 / 2);
        picture.draw_rates(&above)?;
        picture.draw_delays(&below)?;
        picture.draw_legend(&legend)?;
        page.present()?;
    }
    Ok(svg)
}

impl Picture {
    /// The busiest classes get a line each, and the rest share one.
    fn new(mut timeline: Timeline, span_ns: u64, config: &Config, tree: &Tree) -> Self {
        let bytes = |bins: &[Bin]| bins.iter().map(|bin| bin.bytes).sum::<u64>();
        let all = timeline.classes();
        let mut busiest: Vec<usize> = (0..all.len()).filter(|&id| !all[id].is_empty()).collect();
        busiest.sort_by_cached_key(|&class| std::cmp::Reverse(bytes(&all[class])));
        let others = busiest.split_off(busiest.len().min(COLOURS.len()));
        busiest.sort_unstable();

        // A bin that holds few frames would show a steady rate as a row of spikes.
        let ceilings = tree.ceilings();
        let smooth = busiest.iter().map(|&id| ceilings[id].time_for(32 << 10).0);
        let smooth = smooth.min().unwrap_or(0).min(span_ns / 40);
        timeline.widen_to(smooth.max(span_ns / 400));
        let bins = (span_ns / timeline.bin_ns()).max(1) as u32;

        let all = timeline.classes();
        let line = |(&class, colour): (&usize, _)| Line {
            label: config.names.get(ClassId(class as u32)).to_owned(),
            colour,
            bins: sum(all[class].iter(), bins),
        };
        let mut lines: Vec<Line> = busiest.iter().zip(COLOURS).map(line).collect();
        if !others.is_empty() {
            lines.push(Line {
                label: format!("{} more", others.len()),
                colour: OTHERS,
                bins: sum(others.iter().flat_map(|&class| &all[class]), bins),
            });
        }
        Self {
            total: sum(lines.iter().flat_map(|line| &line.bins), bins),
            lines,
            bin_ns: timeline.bin_ns(),
            bins,
            span_ns: span_ns.max(1),
        }
    }

    /// When a bin starts.
    fn nanos(&self, bin: u32) -> f64 {
        if bin == self.bins {
            return self.span_ns as f64;
        }
        f64::from(bin) * self.bin_ns as f64
    }

    /// A step for each bin, and zero between them.
    fn rate_steps(&self, bins: &[Bin]) -> Vec<(f64, f64)> {
        let mut steps = vec![(0.0, 0.0)];
        for run in bins.chunk_by(|bin, next| bin.index + 1 == next.index) {
            steps.push((self.nanos(run[0].index), 0.0));
            for bin in run {
                let (start, end) = (self.nanos(bin.index), self.nanos(bin.index + 1));
                let rate = bin.bytes as f64 * 8e9 / (end - start);
                steps.extend([(start, rate), (end, rate)]);
            }
            steps.push((self.nanos(run[run.len() - 1].index + 1), 0.0));
        }
        steps.push((self.nanos(self.bins), 0.0));
        steps
    }

    fn draw_rates(&self, area: &Area<'_>) -> anyhow::Result<()> {
        let total = self.rate_steps(&self.total);
        let top = total.iter().map(|&(_, rate)| rate).fold(1.0, f64::max);
        let mut chart = frame(
            area,
            &format!("Rate, over each {}", time(&(self.bin_ns as f64))),
        )
        .build_cartesian_2d(0.0..self.nanos(self.bins), 0.0..top * 1.08)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style((FONT, 15))
            .x_label_formatter(&time)
            .y_label_formatter(&|&rate| BitRate(rate as u64).to_string())
            .y_labels(7)
            .draw()?;
        chart.draw_series([Polygon::new(total, TOTAL.mix(0.7))])?;
        chart.draw_series(self.lines.iter().rev().map(|line| {
            PathElement::new(self.rate_steps(&line.bins), line.colour.stroke_width(2))
        }))?;
        Ok(())
    }

    fn draw_delays(&self, area: &Area<'_>) -> anyhow::Result<()> {
        let point = |bin: &Bin| {
            let middle = self.nanos(bin.index).midpoint(self.nanos(bin.index + 1));
            (middle, f64::from(bin.worst_delay_ns).max(LEAST_DELAY_NS))
        };
        let delays = self.lines.iter().flat_map(|line| &line.bins).map(point);
        let (low, high) = delays.fold((1e6_f64, 1e6_f64), |(low, high), (_, delay)| {
            (low.min(delay), high.max(delay))
        });
        let decades = 10f64.powf(low.log10().floor()) * 0.7..10f64.powf(high.log10().ceil()) * 1.4;
        let mut chart = frame(area, "Longest wait in the queue")
            .build_cartesian_2d(0.0..self.nanos(self.bins), decades.log_scale())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style((FONT, 15))
            .x_label_formatter(&time)
            .y_label_formatter(&time)
            .x_desc("Time since the first frame")
            .draw()?;
        for line in self.lines.iter().rev() {
            let runs = line.bins.chunk_by(|bin, next| bin.index + 1 == next.index);
            let (dots, paths): (Vec<_>, Vec<_>) = runs.partition(|run| run.len() == 1);
            let dot = |run: &[Bin]| Circle::new(point(&run[0]), 2, line.colour.filled());
            let path = |run: &[Bin]| {
                let points: Vec<_> = run.iter().map(point).collect();
                PathElement::new(points, line.colour.stroke_width(2))
            };
            chart.draw_series(dots.into_iter().map(dot))?;
            chart.draw_series(paths.into_iter().map(path))?;
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area<'_>) -> anyhow::Result<()> {
        let lines = self.lines.iter();
        let entries = lines.map(|line| (&line.label[..], line.colour, 2));
        for (row, (label, colour, half)) in (0..).zip(entries.chain([("all classes", TOTAL, 7)])) {
            let y = 48 + 26 * row;
            let swatch = [(4, y - half), (28, y + half)];
            area.draw(&Rectangle::new(swatch, colour.filled()))?;
            area.draw(&Text::new(shortened(label), (36, y - 6), (FONT, 16)))?;
        }
        Ok(())
    }
}

fn frame<'a, 'b>(area: &'a Area<'b>, caption: &str) -> ChartBuilder<'a, 'b, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder
        .caption(caption, (FONT, 17))
        .margin(8)
        .margin_right(28)
        .x_label_area_size(42)
        .y_label_area_size(90);
    builder
}

fn time(&nanos: &f64) -> String {
    Time(Nanos(nanos.round() as u64)).to_string()
}

/// Names that differ often do so at the end, so the middle goes.
fn shortened(label: &str) -> String {
    let characters: Vec<char> = label.chars().collect();
    if characters.len() <= LEGEND_CHARACTERS {
        return label.to_owned();
    }
    let half = LEGEND_CHARACTERS / 2;
    let (start, end) = (&characters[..half], &characters[characters.len() - half..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// Joins the bins of many classes, over a run of `len` bins.
fn sum<'a>(bins: impl Iterator<Item = &'a Bin>, len: u32) -> Vec<Bin> {
    let mut sums: Vec<Option<Bin>> = vec![None; len as usize];
    for bin in bins {
        let index = bin.index.min(len - 1);
        let (bin, sum) = (Bin { index, ..*bin }, &mut sums[index as usize]);
        if !sum.as_mut().is_some_and(|sum| sum.absorb(&bin)) {
            *sum = Some(bin);
        }
    }
    sums.into_iter().flatten().collect()
}
