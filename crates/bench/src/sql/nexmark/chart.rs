//! The Nexmark suite's ratios, as a bar chart.

use std::fmt::Write;

use crate::table::Group;

const STEP: usize = 36;
const LEFT: usize = 12;
const TOP: f64 = 64.0;
const HEIGHT: f64 = 180.0;

/// Each query, with chainring's throughput as a multiple of Flink's in its better mode.
fn speedups(groups: &[Group]) -> Vec<(&str, f64)> {
    let queries = groups.iter().filter(|group| group.name != super::SOURCE.0);
    queries.filter_map(|group| Some((&*group.name, group.lead_of_last()?))).collect()
}

pub fn geometric_mean(groups: &[Group]) -> f64 {
    let all = speedups(groups);
    (all.iter().map(|(_, times)| times.ln()).sum::<f64>() / all.len() as f64).exp()
}

/// An SVG image. It has a background of its own, as pages may be dark.
pub fn draw(groups: &[Group]) -> Result<String, std::fmt::Error> {
    let (bars, mean) = (speedups(groups), geometric_mean(groups));
    let highest = bars.iter().map(|(_, times)| *times).fold(1.0, f64::max);
    let y = |times: f64| TOP + HEIGHT * (1.0 - times / highest);
    let (right, base) = (LEFT + STEP * bars.len(), y(0.0));
    let (width, height) = (right + LEFT, base + 28.0);
    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="22" font-size="15" font-weight="bold">Nexmark: chainring's throughput as a multiple of Flink's</text>
<text x="{LEFT}" y="40">The dashed line is the geometric mean, {mean:.1}. The solid line is Flink.</text>
<path d="M{LEFT} {:.1}H{right}" stroke="#c60" stroke-dasharray="5 3"/>"##,
        y(mean)
    )?;
    for (place, (query, times)) in bars.iter().enumerate() {
        let (x, top) = (LEFT + STEP * place + STEP / 2, y(*times));
        writeln!(
            svg,
            r##"<path d="M{x} {base}V{top:.1}" stroke="#47a" stroke-width="26"/><g text-anchor="middle"><text x="{x}" y="{:.1}" stroke="#fff" stroke-width="3" paint-order="stroke">{times:.1}</text><text x="{x}" y="{}">{query}</text></g>"##,
            top - 4.0,
            base + 16.0
        )?;
    }
    writeln!(svg, r##"<path d="M{LEFT} {:.1}H{right}" stroke="#222"/></svg>"##, y(1.0))?;
    Ok(svg)
}
