//! Tera, set up the same way for every template.

use serde::Serialize;
use tera::{Kwargs, State, Tera};

use super::error::{Error, Result, describe};
use super::shell;

pub struct Renderer {
    tera: Tera,
    /// Kept between renderings, so that a large plan is converted only once.
    context: tera::Context,
}

impl Default for Renderer {
    fn default() -> Self {
        let mut tera = Tera::default();
        tera.register_filter("quote", |value: tera::Value, _: Kwargs, _: &State| shell::quote(&value.to_string()));
        tera.register_filter("json", |value: tera::Value, _: Kwargs, _: &State| {
            let json = serde_json::to_string(&value).map_err(|error| tera::Error::message(error.to_string()));
            json.map(|json| json.chars().map(yaml_safe).collect::<String>())
        });
        Self { tera, context: tera::Context::new() }
    }
}

impl Renderer {
    pub fn set(&mut self, name: &'static str, value: &impl Serialize) -> &mut Self {
        self.context.insert(name, value);
        self
    }

    /// Renders `text`, which is compiled once for each `file` name.
    pub fn render(&mut self, file: &str, text: &str) -> Result<String> {
        self.compile(file, text)?;
        self.tera.render(file, &self.context).map_err(|error| explain(&error, file, text))
    }

    pub fn compile(&mut self, file: &str, text: &str) -> Result<()> {
        if self.tera.contains_template(file) {
            return Ok(());
        }
        self.tera.add_raw_template(file, text).map_err(|error| explain(&error, file, text))
    }
}

/// JSON leaves some control characters bare that YAML refuses, or takes for line breaks.
fn yaml_safe(character: char) -> String {
    if character.is_control() { format!("\\u{:04x}", u32::from(character)) } else { character.into() }
}

fn explain(error: &tera::Error, file: &str, text: &str) -> Error {
    let error = Error::input(format!("cannot render {file}: {}", describe(error).trim_start_matches("error: ")));
    if text.contains("${#") {
        return error.help("bash's `${#` starts a Tera comment; put {% raw %} and {% endraw %} around it");
    }
    error
}
