//! Draws `docs/rates.svg`: each server's rate against its number of subscriptions.

use plotters::prelude::*;

use crate::Result;
use crate::servers::Kind;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rates.svg");
const COLOURS: [RGBColor; 4] = [
    RGBColor(37, 99, 235),
    RGBColor(100, 116, 139),
    RGBColor(217, 119, 6),
    RGBColor(190, 24, 93),
];

pub fn draw(lines: &[(Kind, Vec<(u32, f64)>)]) -> Result<()> {
    let page = SVGBackend::new(FILE, (760, 440)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(24)
        .x_label_area_size(48)
        .y_label_area_size(72)
        .build_cartesian_2d((80.0..125_000.0).log_scale(), (1.0..100_000.0).log_scale())?;
    let whole = |number: &f64| format!("{number:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_labels(4)
        .y_labels(6)
        .label_style(("sans-serif", 16))
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .x_desc("Keyed subscriptions")
        .y_desc("Writes delivered per second")
        .draw()?;
    for ((kind, points), colour) in lines.iter().zip(COLOURS) {
        let (style, points) = (
            colour.filled().stroke_width(2),
            points.iter().map(|(x, y)| (f64::from(*x), *y)),
        );
        chart
            .draw_series(LineSeries::new(points, style).point_size(3))?
            .label(match kind {
                Kind::Lqrouter => "lqrouter".into(),
                Kind::Bare => "Bare socket server".into(),
                Kind::Surreal(engine) => format!("SurrealDB 3.2.3, {engine}"),
            })
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(("sans-serif", 16))
        .background_style(WHITE)
        .draw()?;
    Ok(page.present()?)
}
