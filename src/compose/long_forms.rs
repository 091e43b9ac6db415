//! Keys that have a short form. Those that later files merge into are lengthened as soon as they are read;
//! the items of lists keep their form, so that every version of Compose can read the bundle.

use serde_json::json;

use super::text;
use crate::base::yaml::{Node, Shape};

/// `value` stands at `key` in a service.
pub fn lengthen(key: &str, value: &mut Node) {
    let by_name = |how| {
        let entry = |item: &Node| (text::printed(item), Node::of_value(&how, &item.origin));
        Shape::map(value.items().iter().map(entry))
    };
    value.shape = match key {
        "build" if value.as_text().is_some() => Shape::map([("context", value.clone())]),
        "depends_on" if value.is_list() => by_name(json!({"condition": "service_started", "required": true})),
        "models" | "networks" if value.is_list() => by_name(json!(null)),
        "dns" | "env_file" | "label_file" if value.as_text().is_some() => Shape::list([value.clone()]),
        _ => return,
    };
}

pub fn lengthen_all(model: &mut Node) {
    for (_, service) in services(model) {
        service.entries_mut().for_each(|(key, value)| lengthen(key, value));
        for (_, how) in dependencies(service).filter(|(_, how)| how.get("required").is_none()) {
            how.insert("required", how.with(Shape::Bare("true".into())));
        }
        for key in ["additional_contexts", "ssh"] {
            let list = service.get_mut("build").and_then(|build| build.get_mut(key)).filter(|list| list.is_list());
            list.into_iter().for_each(|list| list.shape = Shape::map(list.items().iter().map(split_pair)));
        }
    }
}

/// The default is the project's folder, which must be spelt out before the model leaves it.
pub fn add_build_contexts(model: &mut Node) {
    for build in services(model).filter_map(|(_, service)| service.get_mut("build")) {
        if build.get("context").is_none() {
            build.insert("context", build.with(Shape::text(".")));
        }
    }
}

/// `required: true` is the default, and older readers do not know the key.
pub fn drop_defaults(model: &mut Node) {
    for (_, how) in services(model).flat_map(|(_, service)| dependencies(service)) {
        if how.get("required").is_some_and(|required| text::printed(required) == "true") {
            how.remove("required");
        }
    }
}

pub fn services(model: &mut Node) -> impl Iterator<Item = (&str, &mut Node)> {
    model.get_mut("services").into_iter().flat_map(Node::entries_mut)
}

fn dependencies(service: &mut Node) -> impl Iterator<Item = (&str, &mut Node)> {
    service.get_mut("depends_on").into_iter().flat_map(Node::entries_mut)
}

fn split_pair(item: &Node) -> (String, Node) {
    let pair = text::printed(item);
    let Some((key, rest)) = pair.split_once('=') else { return (pair, item.with(Shape::default())) };
    let mut value = item.clone();
    text::replace(&mut value, rest.to_owned());
    (key.to_owned(), value)
}
