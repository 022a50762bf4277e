//! Prints what was measured, and which targets each set-up meets.

use super::record::Record;
use super::workload::{Kind, Phases};

/// The first record is the run with no limits, with which the others are compared.
pub fn print(records: &[Record], phases: Phases) {
    print_figures(records, phases);
    let [no_limits, others @ ..] = records else {
        return;
    };
    if !others.is_empty() {
        println!();
        print_targets(no_limits, others, phases);
    }
    for record in records {
        if let Some(first) = record.unserved(Kind::Dashboard, 0.0..phases.end).next()
            && let Err(error) = &first.seconds
        {
            let (setup, cause) = (record.setup.name(), error.root_cause());
            println!("\n{setup}: the dashboard's first error was: {cause}");
        }
    }
}

fn print_figures(records: &[Record], phases: Phases) {
    let surge = || phases.surge..phases.calm;
    let served = |record: &Record, kind| {
        let all = record.arrivals(kind, surge()).count();
        format!("{} of {all}", all - record.unserved(kind, surge()).count())
    };
    print_header("", records);
    print_row("The dashboard's p95 alone (s)", records, |record| {
        format!("{:.3}", record.p95(Kind::Dashboard, 0.0..phases.surge))
    });
    print_row("The dashboard's p95 in the surge (s)", records, |record| {
        format!("{:.3}", record.p95(Kind::Dashboard, surge()))
    });
    print_row("Small ad hoc queries' p95 in it (s)", records, |record| {
        format!("{:.3}", record.p95(Kind::Small, surge()))
    });
    print_row("Small ad hoc queries served in it", records, |record| {
        served(record, Kind::Small)
    });
    print_row("Big queries served in it", records, |record| {
        served(record, Kind::Big)
    });
    print_row("Times that a gate engaged", records, |record| {
        record.engaged.len().to_string()
    });
}

fn print_targets(no_limits: &Record, records: &[Record], phases: Phases) {
    let in_surge = |record: &Record| record.p95(Kind::Dashboard, phases.surge..phases.calm);
    print_header("Target", records);

    let target = "The dashboard's p95 in the surge is within 2 times its p95 alone";
    print_row(target, records, |record| {
        let ratio = in_surge(record) / record.p95(Kind::Dashboard, 0.0..phases.surge);
        verdict(ratio <= 2.0, &format!("{ratio:.2}"))
    });

    let target = "It is at least 5 times better than with no limits";
    print_row(target, records, |record| {
        let ratio = in_surge(no_limits) / in_surge(record);
        verdict(ratio >= 5.0, &format!("{ratio:.1}"))
    });

    print_row("No dashboard query is rejected", records, |record| {
        let count = record.unserved(Kind::Dashboard, 0.0..phases.end).count();
        verdict(count == 0, &count.to_string())
    });

    let target = "Big queries are served again within 15 s of the surge's end";
    print_row(target, records, |record| {
        let seconds = record.seconds_until_big_are_served(phases);
        if seconds.is_infinite() {
            return verdict(false, "not by the end of the run");
        }
        verdict(seconds <= 15.0, &format!("{seconds:.1} s"))
    });
}

fn verdict(is_met: bool, figure: &str) -> String {
    if is_met {
        format!("met: {figure}")
    } else {
        format!("MISSED: {figure}")
    }
}

fn print_header(label: &str, records: &[Record]) {
    print_row(label, records, |record| record.setup.name().into());
    println!("|---|{}", "---|".repeat(records.len()));
}

fn print_row(label: &str, records: &[Record], cell: impl Fn(&Record) -> String) {
    let cells: Vec<_> = records.iter().map(cell).collect();
    println!("| {label} | {} |", cells.join(" | "));
}
