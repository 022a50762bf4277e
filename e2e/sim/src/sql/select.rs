//! The part of SELECT that operators and tests use.

use std::collections::BTreeMap;
use std::time::Duration;

use super::condition::order;
use super::lexer::Kind;
use super::{Condition, Parser, split};
use crate::reply::{Cell, Error, Result, Rows};

pub struct Select {
    /// The variables of a `SET_VAR` hint.
    pub hints: Vec<(String, String)>,
    pub items: Vec<Item>,
    /// The tables or table functions after FROM. A join has more than one.
    pub sources: Vec<Source>,
    pub filter: Option<Condition>,
    pub group: Option<String>,
    /// The columns of ORDER BY, each with `true` if its order is descending.
    pub order: Vec<(String, bool)>,
    pub limit: Option<usize>,
}

pub struct Item {
    pub expression: Expression,
    pub as_typed: String,
    pub alias: Option<String>,
}

pub enum Expression {
    Star,
    Column(String),
    Number(String),
    Text(String),
    Variable {
        name: String,
        global: bool,
    },
    /// A call of a function, whose name is in lower case.
    Call(String, Vec<Expression>),
    /// `sum(if(condition, 1, 0))`
    CountIf(Condition),
}

pub enum Source {
    Table(Vec<String>),
    /// A table function; the name is in lower case.
    Function(String, Vec<(String, String)>),
}

impl Select {
    /// Reads what follows the keyword.
    pub fn parse(sql: &mut Parser) -> Result<Self> {
        let hints = match sql.partial().hint() {
            Some(hint) => {
                let tokens = split(hint, sql.syntax)?;
                let mut hint = Parser::new(&tokens[0], sql.syntax);
                hint.partial().expect("SET_VAR")?;
                hint.list(|hint| hint.pair(Parser::value))?
            }
            None => Vec::new(),
        };
        let items = sql.separated(",", |sql| {
            let (expression, as_typed) = sql.spelled(Expression::parse)?;
            Ok(Item {
                expression,
                as_typed: as_typed.into(),
                alias: sql.after("AS", Parser::name)?,
            })
        })?;
        let sources = sql
            .after("FROM", |sql| sql.separated("JOIN", Source::parse))?
            .unwrap_or_default();
        let filter = sql.after("WHERE", Condition::parse)?;
        let group = sql.after("GROUP BY", Parser::identifier)?;
        let key = |sql: &mut Parser| Ok((sql.identifier()?, !sql.eat("ASC") && sql.eat("DESC")));
        let order = sql
            .after("ORDER BY", |sql| sql.separated(",", key))?
            .unwrap_or_default();
        let limit = sql.after("LIMIT", Parser::unsigned)?;
        Ok(Self {
            hints,
            items,
            sources,
            filter,
            group,
            order,
            limit,
        })
    }

    /// How long its calls of `sleep` take.
    pub fn sleep(&self) -> Duration {
        let seconds = self.items.iter().filter_map(|item| match &item.expression {
            Expression::Call(name, arguments) if name == "sleep" => match arguments.as_slice() {
                [Expression::Number(seconds)] => seconds.parse::<f64>().ok(),
                _ => None,
            },
            _ => None,
        });
        Duration::try_from_secs_f64(seconds.sum()).unwrap_or_default()
    }

    /// Applies the query's WHERE and ORDER BY to some rows.
    pub fn arrange(&self, Rows { columns, mut rows }: Rows) -> Result<Rows> {
        if let Some(filter) = &self.filter {
            rows.retain(|row| passes(filter, &columns, row));
        }
        for (column, descends) in self.order.iter().rev() {
            let index = index(&columns, column)?;
            rows.sort_by(|left, right| {
                let ascending = match (&left[index], &right[index]) {
                    (Some(left), Some(right)) => order(left, right),
                    (left, right) => left.cmp(right),
                };
                if *descends {
                    ascending.reverse()
                } else {
                    ascending
                }
            });
        }
        Ok(Rows { columns, rows })
    }

    /// Applies the query's GROUP BY, LIMIT and select list to some rows. `scalar` gives the header
    /// and the value of an item that is not a column.
    pub fn project(
        &self,
        source: Rows,
        scalar: impl Fn(&Item) -> Result<(String, String)>,
    ) -> Result<Rows> {
        let Rows { columns, mut rows } = source;
        if let Some(filter) = &self.filter {
            // A filter on an unknown column is an error even if there is no row to test.
            for (column, _) in filter.operands() {
                index(&columns, column)?;
            }
        }
        if let Some(key) = &self.group {
            return self.aggregate(key, &columns, rows);
        }
        rows.truncate(self.limit.unwrap_or(usize::MAX));

        let mut output = Rows {
            columns: Vec::new(),
            rows: vec![Vec::new(); rows.len()],
        };
        for item in &self.items {
            let headers = match &item.expression {
                Expression::Star => {
                    for (row, source) in output.rows.iter_mut().zip(&rows) {
                        row.extend_from_slice(source);
                    }
                    columns.clone()
                }
                Expression::Column(name) => {
                    let at = index(&columns, name)?;
                    for (row, source) in output.rows.iter_mut().zip(&rows) {
                        row.push(source[at].clone());
                    }
                    vec![name.clone()]
                }
                Expression::Call(name, arguments)
                    if name == "left"
                        && let [Expression::Column(column), Expression::Number(length)] =
                            &arguments[..] =>
                {
                    let at = index(&columns, column)?;
                    let cut =
                        |text: &String| text.chars().take(length.parse().unwrap_or(0)).collect();
                    for (row, source) in output.rows.iter_mut().zip(&rows) {
                        row.push(source[at].as_ref().map(cut));
                    }
                    vec![item.as_typed.clone()]
                }
                _ => {
                    let (header, value) = scalar(item)?;
                    for row in &mut output.rows {
                        row.push(Some(value.clone()));
                    }
                    vec![header]
                }
            };
            match &item.alias {
                Some(alias) => output.columns.push(alias.clone()),
                None => output.columns.extend(headers),
            }
        }
        Ok(output)
    }

    fn aggregate(&self, key: &str, columns: &[String], rows: Vec<Vec<Cell>>) -> Result<Rows> {
        let at = index(columns, key)?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            groups.entry(row[at].clone()).or_default().push(row);
        }
        let summary = |(value, rows): (Cell, Vec<Vec<Cell>>)| {
            let cell = |item: &Item| match &item.expression {
                Expression::Column(name) if name == key => Ok(value.clone()),
                Expression::CountIf(condition) => Ok(Some(
                    rows.iter()
                        .filter(|row| passes(condition, columns, row))
                        .count()
                        .to_string(),
                )),
                _ => Err(Error::declined(format_args!(
                    "{} with GROUP BY",
                    item.as_typed
                ))),
            };
            self.items.iter().map(cell).collect()
        };
        let header = |item: &Item| {
            item.alias
                .clone()
                .unwrap_or_else(|| item.as_typed.replace('`', ""))
        };
        let rows = groups
            .into_iter()
            .take(self.limit.unwrap_or(usize::MAX))
            .map(summary)
            .collect::<Result<_>>()?;
        Ok(Rows {
            columns: self.items.iter().map(header).collect(),
            rows,
        })
    }
}

fn passes(condition: &Condition, columns: &[String], row: &[Cell]) -> bool {
    condition.holds(&|column| Some(row[index(columns, column).ok()?].clone())) == Some(true)
}

fn index(columns: &[String], name: &str) -> Result<usize> {
    let index = columns
        .iter()
        .position(|column| column.eq_ignore_ascii_case(name));
    index.ok_or_else(|| Error::declined(format_args!("the error for the unknown column {name}")))
}

impl Expression {
    fn parse(sql: &mut Parser) -> Result<Self> {
        if sql.eat("*") {
            return Ok(Self::Star);
        }
        if sql.eat("sum ( if (") {
            let condition = Condition::parse(sql)?;
            sql.expect(", 1 , 0 ) )")?;
            return Ok(Self::CountIf(condition));
        }
        if sql.eat("@@") {
            let global = !sql.eat("SESSION .") && sql.eat("GLOBAL .");
            return Ok(Self::Variable {
                name: sql.word()?,
                global,
            });
        }
        if sql.is_at(Kind::Literal) {
            return sql.literal().map(Self::Text);
        }
        if sql.is_at(Kind::Number) || sql.sees("-") {
            return sql.number().map(Self::Number);
        }
        let name = if sql.sees("DATABASE (") || sql.sees("LEFT (") {
            sql.word()?
        } else {
            sql.path()?.pop().unwrap_or_default()
        };
        if sql.eat("( )") {
            return Ok(Self::Call(name.to_lowercase(), Vec::new()));
        }
        if sql.sees("(") {
            return Ok(Self::Call(name.to_lowercase(), sql.list(Self::parse)?));
        }
        Ok(Self::Column(name))
    }
}

impl Source {
    /// Reads a source, and passes over its alias and the condition of its join.
    fn parse(sql: &mut Parser) -> Result<Self> {
        let path = sql.path()?;
        let source = match path.as_slice() {
            [name] if sql.sees("(") => Self::Function(
                name.to_lowercase(),
                sql.list(|sql| sql.pair(Parser::value))?,
            ),
            _ => Self::Table(path),
        };
        if sql.eat("AS") {
            sql.identifier()?;
        } else {
            sql.identifier().ok();
        }
        sql.after("ON", |sql| sql.separated("=", Parser::path))?;
        Ok(source)
    }
}
