//! The table of sales that the benchmark generates, and the queries on it.

use super::workload::Kind;

pub const DATABASE: &str = "sluice_surge";
pub const SALES: &str = "sluice_surge.sales";
/// Each day is a partition. A big query reads them all, and the others read one.
const DAYS: u32 = 60;

/// Makes the table with one row for each day.
pub fn create() -> [String; 2] {
    let partitions: Vec<_> = (0..DAYS)
        .map(|day| format!("PARTITION p{day} VALUES LESS THAN ('{}')", day + 1))
        .collect();
    let rows: Vec<_> = (0..DAYS).map(|day| format!("({day}, 0, 0, 0)")).collect();
    [
        format!(
            "CREATE TABLE {SALES} (sale_day INT, id BIGINT, region INT, amount INT) \
             DUPLICATE KEY(sale_day, id) PARTITION BY RANGE(sale_day) ({}) \
             DISTRIBUTED BY HASH(id) BUCKETS 2 PROPERTIES ('replication_num'='1')",
            partitions.join(", ")
        ),
        format!("INSERT INTO {SALES} VALUES {}", rows.join(", ")),
    ]
}

/// Has the backends generate the rows, a day at a time.
pub fn fill(million_rows: u32) -> impl Iterator<Item = String> {
    let rows_a_day = u64::from(million_rows) * 1_000_000 / u64::from(DAYS);
    (0..DAYS).map(move |day| {
        format!(
            "INSERT INTO {SALES} SELECT {day}, number, number % 20, number * 7919 % 1000 \
             FROM numbers('number'='{rows_a_day}')"
        )
    })
}

/// The big query takes much CPU and little memory, so hundreds of them can run at once.
pub fn query(kind: Kind) -> String {
    match kind {
        Kind::Dashboard | Kind::Small => {
            format!("SELECT region, sum(amount) FROM {SALES} WHERE sale_day = 0 GROUP BY region")
        }
        Kind::Big => format!("SELECT max(md5(concat(sale_day, id, amount))) FROM {SALES}"),
    }
}
