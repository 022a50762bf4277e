//! Builds the text of a scrape, in Prometheus's text format.
//!
//! The series about clusters are written here instead of by the `prometheus` crate. A large cluster
//! has over 10,000 of them, and the crate's encoder is several times slower, because it needs two
//! strings for each label and escapes them again for each series.

use std::fmt::Write;

use prometheus::TextEncoder;

use crate::model::Id;

/// Label pairs that are already escaped and joined, such as `namespace="olap",cluster="dw"`.
#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    pub fn of_cluster(cluster: &Id) -> Self {
        Self::default()
            .with("namespace", &cluster.namespace)
            .with("cluster", &cluster.name)
    }

    /// Adds the namespace of the resource that a series is about, by which alerts are routed.
    pub fn owned_by(&self, namespace: &str) -> Self {
        self.with("owner_namespace", namespace)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut text = String::with_capacity(self.0.len() + name.len() + value.len() + 4);
        if !self.0.is_empty() {
            text.extend([&self.0, ","]);
        }
        text.extend([name, "=\""]);
        for character in value.chars() {
            match character {
                '\\' | '"' => text.extend(['\\', character]),
                '\n' => text.push_str("\\n"),
                _ => text.push(character),
            }
        }
        text.push('"');
        Self(text)
    }
}

/// A metric whose value is read from a `T`. It is a counter if its name ends in `_total`.
pub struct Definition<T> {
    pub name: &'static str,
    pub help: &'static str,
    /// Returns `None` if the value is unknown, which leaves the series out.
    pub value: fn(&T) -> Option<f64>,
}

pub struct Page {
    text: String,
}

impl Page {
    /// Starts with the metrics that are in the crate's registry.
    pub fn new() -> prometheus::Result<Self> {
        let text = TextEncoder::new().encode_to_string(&prometheus::gather())?;
        Ok(Self { text })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// Adds each of the metrics, under `prefix`, with one series for each row.
    pub fn add_all<T>(
        &mut self,
        prefix: &str,
        definitions: &[Definition<T>],
        rows: &[(Labels, &T)],
    ) {
        for definition in definitions {
            let name = format!("{prefix}_{}", definition.name);
            let series = rows
                .iter()
                .filter_map(|(labels, row)| Some((labels, (definition.value)(row)?)));
            self.write_metric(&name, definition.help, series);
        }
    }

    /// Adds one metric whose values are whole numbers.
    pub fn add(&mut self, name: &str, help: &str, rows: Vec<(Labels, u64)>) {
        let series = rows.iter().map(|(labels, value)| (labels, *value as f64));
        self.write_metric(name, help, series);
    }

    fn write_metric<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl Iterator<Item = (&'a Labels, f64)>,
    ) {
        let mut series = series.peekable();
        if series.peek().is_none() {
            return;
        }
        let metric_type = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {metric_type}\n");
        for (Labels(labels), value) in series {
            self.text.extend([name, "{", labels, "} "]);
            writeln!(self.text, "{value}").expect("writing to a String cannot fail");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_and_an_unknown_value_has_no_series() {
        let definition = |name, value| Definition::<Option<f64>> {
            name,
            help: "Help",
            value,
        };
        let definitions = [
            definition("now", |value| *value),
            definition("unknown", |_| None),
            definition("total", |value| *value),
        ];
        let odd = Labels::default().with("a", "x\"} 1\n\\").with("b", "");
        let plain = Labels::default().with("a", "y");
        let mut page = Page {
            text: String::new(),
        };
        page.add_all("m", &definitions, &[(plain, &None), (odd, &Some(2.0))]);
        let expected = r#"# HELP m_now Help
# TYPE m_now gauge
m_now{a="x\"} 1\n\\",b=""} 2
# HELP m_total Help
# TYPE m_total counter
m_total{a="x\"} 1\n\\",b=""} 2
"#;
        assert_eq!(page.text, expected);
    }
}
