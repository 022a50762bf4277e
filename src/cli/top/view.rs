//! Lays out a sample, both for the screen and for `--once`.

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Stylize,
    text::{Line, Text},
};

use super::{
    format::{self, Bar, or_unknown},
    gates::Gates,
    history::History,
};
use crate::{
    cli::{
        queries,
        table::{Cells, Table, screen_size},
        terminal::escape,
    },
    model::{GroupSample, Load, Sample},
};

/// The line of keys at the bottom, and the three blank lines between the parts of the screen.
const FIXED_LINES: u16 = 4;

/// What the lower table has a row for.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Listing {
    Query,
    User,
}

pub struct View {
    title: String,
    sample: Sample,
    history: History,
    pub gates: Gates,
    pub listing: Listing,
    /// How many groups are scrolled off the top.
    offset: usize,
    /// The same for the lower table. It is `None` while the keys scroll the groups.
    lower_offset: Option<usize>,
}

impl View {
    pub fn new(title: String, sample: Sample, gates: Gates) -> Self {
        let mut view = Self {
            title,
            sample: Sample::default(),
            history: History::default(),
            gates,
            listing: Listing::Query,
            offset: 0,
            lower_offset: None,
        };
        view.show(sample);
        view
    }

    pub fn show(&mut self, mut sample: Sample) {
        self.history.record(&sample);
        // Busy groups come first. Sorting by the latest sample alone would make the rows jump
        // about.
        sample.groups.sort_by_cached_key(|group| {
            let had_waiting = self.history.of(group).any(|load| load.waiting > Some(0));
            let had_running = self.history.of(group).any(|load| load.running > Some(0));
            (!had_waiting, !had_running)
        });
        self.sample = sample;
        self.scroll(0);
    }

    pub fn scroll(&mut self, rows: isize) {
        let (offset, length) = match &mut self.lower_offset {
            Some(offset) => (offset, self.sample.queries.as_ref().map_or(0, Vec::len)),
            None => (&mut self.offset, self.sample.groups.len()),
        };
        *offset = offset
            .saturating_add_signed(rows)
            .min(length.saturating_sub(1));
    }

    pub fn switch_scrolled_table(&mut self) {
        self.lower_offset = match self.lower_offset {
            Some(_) => None,
            None => Some(0),
        };
    }

    pub fn switch_listing(&mut self) {
        self.listing = match self.listing {
            Listing::Query => Listing::User,
            Listing::User => Listing::Query,
        };
    }

    fn keys(&self) -> String {
        let scrolled = match self.lower_offset {
            Some(_) => "queries",
            None => "groups",
        };
        let queries = self.sample.queries.as_ref().map_or(0, Vec::len);
        format!(
            "q quit   u by user   ↑↓ scroll {scrolled}   tab switch   {} groups   {queries} queries",
            self.sample.groups.len()
        )
    }

    pub fn draw(&self, frame: &mut Frame) {
        let summary = self.summary();
        let groups = self.groups(true);
        let queries = self.queries();
        let keys = self.keys();

        // The queries get the lines that the groups leave, and at least a third if they need it.
        let summary_height = screen_size(summary.height());
        let room = frame
            .area()
            .height
            .saturating_sub(summary_height + FIXED_LINES);
        let reserved_for_queries = queries.height().min(room / 3);
        let groups_height = groups.height().min(room - reserved_for_queries);
        let heights = [summary_height, groups_height, room - groups_height, 1];
        let layout = Layout::vertical(heights.map(Constraint::Length)).spacing(1);
        let [summary_area, groups_area, queries_area, keys_area] = layout.areas(frame.area());

        frame.render_widget(summary, summary_area);
        frame.render_widget(groups, groups_area);
        frame.render_widget(queries, queries_area);
        frame.render_widget(keys.dim(), keys_area);
    }

    pub fn text(&self) -> String {
        let summary = self.summary();
        let groups = self.groups(false).into_lines().join("\n");
        let queries = self.queries().into_lines().join("\n");
        format!("{summary}\n\n{groups}\n\n{queries}\n")
    }

    fn summary(&self) -> Text<'static> {
        let mut text = Text::from(self.headline());
        if let Some(load) = &self.sample.shared_queue {
            let mut line = Line::from("Queue of all groups  ");
            line.extend(self.bar(load.waiting, load.queue_capacity, load.queue_saturation()));
            text.push_line(line);
        }
        for (node, tasks) in &self.sample.tasks {
            text.push_line(format!(
                "Tasks on {}: {} running, {} pending, load {:.1}",
                escape(node),
                tasks.running,
                tasks.pending,
                tasks.pressure()
            ));
        }
        for (policy, gate) in &self.gates {
            let message = escape(&gate.message);
            if gate.engaged {
                text.push_line(format!("Gate {policy} is engaged: {message}").red());
            } else {
                text.push_line(format!("Gate {policy} is released: {message}"));
            }
        }
        for gap in &self.sample.gaps.lines() {
            text.push_line(escape(gap).dim());
        }
        text
    }

    fn headline(&self) -> Line<'static> {
        let frontends = &self.sample.frontends;
        let up = frontends.values().filter(|is_up| **is_up).count();
        let mut line = Line::from(self.title.clone().bold());
        line.push_span(format!("  {up}/{} frontends", frontends.len()));
        for (name, is_up) in frontends {
            if !is_up {
                line.push_span(format!("  {} down", escape(name)).red());
            }
        }
        if self.sample.partial {
            line.push_span("  counts are partial".yellow());
        }
        line
    }

    fn groups(&self, with_history: bool) -> Table {
        let mut header = vec!["GROUP", "SLOTS", "QUEUE", "OLDEST", "CPU", "MEMORY"];
        if with_history {
            header.push("HISTORY (NEWEST FIRST)");
        }
        let groups = &self.sample.groups;
        let has_several_compute_groups = groups
            .iter()
            .any(|group| group.compute_group != groups[0].compute_group);

        let mut table = Table::new(&header);
        for group in groups.iter().skip(self.offset) {
            let mut row = self.group_row(group, has_several_compute_groups);
            if with_history {
                let loads: Vec<_> = self.history.of(group).collect();
                row.push(format::sparkline(&loads));
            }
            table.push(row);
        }
        table
    }

    fn group_row(&self, group: &GroupSample, with_compute_group: bool) -> Cells {
        let mut name = escape(&group.name);
        if with_compute_group {
            name = format!("{}.{name}", escape(&group.compute_group));
        }
        let load = &group.load;
        let slot_saturation = group.fullest(Load::slot_saturation);
        let queue_saturation = group.fullest(Load::queue_saturation);
        vec![
            name.into(),
            self.bar(load.running, load.slots, slot_saturation),
            self.bar(load.waiting, load.queue_capacity, queue_saturation),
            or_unknown(format::oldest_wait(load)),
            or_unknown(group.consumption.cpu_ratio.map(format::percent)),
            or_unknown(group.consumption.memory_bytes.map(format::bytes)),
        ]
    }

    fn bar(
        &self,
        used: Option<u64>,
        capacity: Option<u64>,
        saturation: Option<f64>,
    ) -> Line<'static> {
        let bar = Bar {
            used,
            capacity,
            saturation,
            is_partial: self.sample.partial,
        };
        bar.line()
    }

    fn queries(&self) -> Table {
        let Some(queries) = &self.sample.queries else {
            return Table::placeholder("The running queries are unknown.");
        };
        if queries.is_empty() {
            return Table::placeholder("No query is running.");
        }
        let offset = self.lower_offset.unwrap_or(0);
        if self.listing == Listing::Query {
            return queries::table(queries.iter().skip(offset));
        }
        let sums = queries::sum_by_user(queries);
        queries::table_of_users(sums.iter().skip(offset.min(sums.len() - 1)))
    }
}

#[cfg(test)]
mod tests {
    use ratatui::{Terminal, backend::TestBackend};

    use super::*;
    use crate::model::{QueryState, RunningQuery};

    fn group(name: &str, running: u64, waiting: u64) -> GroupSample {
        let (running, waiting) = (Some(running), Some(waiting));
        let load = Load {
            running,
            waiting,
            slots: Some(4),
            queue_capacity: Some(20),
            oldest_wait_seconds: Some(75.0),
        };
        GroupSample {
            compute_group: "default".into(),
            name: name.into(),
            load,
            ..GroupSample::default()
        }
    }

    fn sample(groups: Vec<GroupSample>) -> Sample {
        Sample {
            frontends: [("a:9030".into(), true)].into(),
            groups,
            ..Sample::default()
        }
    }

    fn screen(view: &View, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view.draw(frame)).unwrap();
        terminal.backend().to_string()
    }

    #[test]
    fn text_marks_what_is_partial_or_unknown_and_puts_busy_groups_first() {
        let mut sample = sample(vec![group("idle", 0, 0), group("jammed", 4, 1)]);
        sample.frontends.insert("b:9030".into(), false);
        sample.partial = true;
        let sql = "SELECT\n  '\x1b[2J'".into();
        sample.set_queries(vec![RunningQuery {
            id: "1-a".into(),
            group: None,
            user: Some("ann".into()),
            state: QueryState::Running,
            seconds: 3.2,
            sql,
        }]);
        let expected = "\
olap/dw  1/2 frontends  b:9030 down  counts are partial

GROUP   SLOTS            QUEUE             OLDEST  CPU  MEMORY
jammed  ██████████ ≥4/4  █░░░░░░░░░ ≥1/20  1m15s   ?    ?
idle    ░░░░░░░░░░ ≥0/4  ░░░░░░░░░░ ≥0/20  -       ?    ?

TIME  STATE    GROUP  USER  QUERY ID  SQL
3s    running  ?      ann   1-a       SELECT '\\u{1b}[2J'
";
        assert_eq!(
            View::new("olap/dw".into(), sample, Gates::new()).text(),
            expected
        );
    }

    #[test]
    fn the_history_shows_an_outage_as_unknown() {
        let mut view = View::new(
            "olap/dw".into(),
            sample(vec![group("adhoc", 0, 0)]),
            Gates::new(),
        );
        view.show(sample(vec![group("adhoc", 4, 0)]));
        view.show(Sample::default());
        view.show(sample(vec![group("adhoc", 4, 4)]));
        assert!(
            screen(&view, 120, 12).contains("█?▄·"),
            "{}",
            screen(&view, 120, 12)
        );
    }

    #[test]
    fn a_long_list_scrolls_on_a_screen_of_any_size() {
        let mut view = View::new(
            "olap/dw".into(),
            sample((0..200).map(|n| group(&format!("g{n:03}"), 0, 0)).collect()),
            Gates::new(),
        );
        assert!(!screen(&view, 80, 24).contains("g199"));
        view.scroll(1000);
        assert!(screen(&view, 80, 24).contains("g199"));
        for (width, height) in [(1, 0), (1, 1), (7, 3), (30, 5)] {
            screen(&view, width, height);
        }
    }
}
