//! The rows that suites yield.

use std::{fmt, io};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::Error;

/// One result: a JSON object when serialized, and a line of `name=value` when displayed.
#[derive(Debug, Clone, Serialize)]
pub struct Row(Map<String, Value>);

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (name, value) in &self.0 {
            match value {
                Value::String(text) => write!(f, "{separator}{name}={}", text.escape_debug())?,
                other => write!(f, "{separator}{name}={other}")?,
            }
            separator = "  ";
        }
        Ok(())
    }
}

/// Where a suite sends its rows.
pub struct Report<'a> {
    print: &'a mut dyn FnMut(&Row) -> io::Result<()>,
}

impl<'a> Report<'a> {
    /// A report that calls `print` with each row.
    pub fn new(print: &'a mut dyn FnMut(&Row) -> io::Result<()>) -> Self {
        Self { print }
    }

    /// Sends a struct or a JSON object as one row, with its fractions cut to five digits.
    pub fn row(&mut self, fields: impl Serialize) -> Result<(), Error> {
        let mut value = serde_json::to_value(fields)?;
        shorten(&mut value);
        Ok((self.print)(&Row(serde_json::from_value(value)?))?)
    }
}

fn shorten(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        Value::Number(number) if number.is_f64() => {
            let short = number.as_f64().map(|x| format!("{x:.4e}").parse::<f64>());
            if let Some(Ok(short)) = short {
                *value = short.into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_keeps_its_order_and_five_digits() {
        let mut lines = Vec::new();
        let mut print = |row: &Row| {
            lines.extend([row.to_string(), serde_json::to_string(row)?]);
            Ok(())
        };
        let fields = serde_json::json!({"suite": "x", "mpps": 123.456_789, "flows": 1_234_567});
        Report::new(&mut print).row(fields).unwrap();
        assert_eq!(lines[0], "suite=x  mpps=123.46  flows=1234567");
        assert_eq!(lines[1], r#"{"suite":"x","mpps":123.46,"flows":1234567}"#);
    }
}
