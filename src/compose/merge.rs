//! How one definition is laid over another, by `extends` and between files alike.

use indexmap::IndexMap;

use super::text::{prefixed, printed};
use super::{ports, volume};
use crate::base::error::{Error, Result};
use crate::base::yaml::{Node, Shape};

/// The places that a document tagged `!reset` or `!override`, where whatever lies under it is dropped.
#[derive(Clone, Default)]
pub struct Resets(IndexMap<String, Option<Resets>>);

impl Resets {
    /// Also takes the `!reset` values out of `node`.
    pub fn take_from(node: &mut Node) -> Self {
        let is_tagged = |node: &Node, tag: &str| node.tag.as_deref() == Some(tag);
        let mut resets = IndexMap::new();
        for (key, value) in node.entries_mut() {
            let inner = Self::take_from(value);
            if is_tagged(value, "reset") || is_tagged(value, "override") {
                resets.insert(key.to_owned(), None);
            } else if !inner.0.is_empty() {
                resets.insert(key.to_owned(), Some(inner));
            }
        }
        node.items_mut().for_each(|item| drop(Self::take_from(item)));
        node.as_map_mut().into_iter().for_each(|entries| entries.retain(|_, value| !is_tagged(value, "reset")));
        node.as_list_mut().into_iter().for_each(|items| items.retain(|item| !is_tagged(item, "reset")));
        Self(resets)
    }

    pub fn below(&self, key: &str) -> Option<&Self> {
        self.0.get(key)?.as_ref()
    }

    pub fn apply(&self, base: &mut Node) {
        for (key, inner) in &self.0 {
            match (inner, base.get_mut(key)) {
                (Some(inner), Some(value)) => inner.apply(value),
                _ => drop(base.remove(key)),
            }
        }
    }
}

enum Rule {
    /// Mappings key by key, lists one after the other, and anything else replaced.
    Usual,
    Replace,
    /// Both become lists, of `KEY=VALUE` if they were mappings.
    Append,
    /// The same, but what the base has is not added again.
    AppendNew,
    /// Both are put in their long form first.
    Lengthen,
    /// Options do not carry over to another driver.
    Logging,
    /// The upper pools stand, each filled in from the base's pool of its subnet.
    AddressPools,
}

fn rule(path: &[&str]) -> Rule {
    match path {
        ["networks", _, "ipam", "config"] => Rule::AddressPools,
        ["networks" | "volumes", _, "labels"] => Rule::Append,
        ["services", _, keys @ ..] => match keys {
            ["command" | "entrypoint"] | ["healthcheck", "test"] | ["ulimits", _] => Rule::Replace,
            ["annotations" | "environment" | "labels" | "sysctls"]
            | ["dns" | "dns_opt" | "dns_search" | "env_file" | "label_file" | "tmpfs"]
            | ["build", "additional_contexts" | "args" | "labels"]
            | ["deploy", "labels"] => Rule::Append,
            ["extra_hosts"] | ["build", "extra_hosts"] => Rule::AppendNew,
            ["build" | "depends_on" | "models" | "networks"] => Rule::Lengthen,
            ["logging"] => Rule::Logging,
            _ => Rule::Usual,
        },
        _ => Rule::Usual,
    }
}

/// `path` leads to both from the top of a compose file.
pub fn merge(base: &mut Node, mut upper: Node, path: &[&str]) -> Result<()> {
    let driver = |logging: &Node| logging.get("driver").map(printed);
    match rule(path) {
        Rule::Replace => *base = upper,
        Rule::Logging if driver(base).zip(driver(&upper)).is_some_and(|(old, new)| old != new) => *base = upper,
        Rule::Append => *base = upper.with(Shape::list([as_list(base), as_list(&upper)].concat())),
        Rule::AppendNew => {
            let old: Vec<String> = as_list(base).iter().map(printed).collect();
            let new = as_list(&upper).into_iter().filter(|item| !old.contains(&printed(item)));
            *base = upper.with(Shape::list(as_list(base).into_iter().chain(new)));
        }
        Rule::Lengthen => {
            for side in [&mut *base, &mut upper] {
                super::long_forms::lengthen(path[2], side);
            }
            merge_as_usual(base, upper, path)?;
        }
        Rule::AddressPools => {
            for pool in upper.items_mut() {
                if let Some(old) = base.items().iter().find(|old| old.text_at("subnet") == pool.text_at("subnet")) {
                    let new = std::mem::replace(pool, old.clone());
                    merge_as_usual(pool, new, path)?;
                }
            }
            *base = upper;
        }
        Rule::Usual | Rule::Logging => merge_as_usual(base, upper, path)?,
    }
    Ok(())
}

fn merge_as_usual(base: &mut Node, upper: Node, path: &[&str]) -> Result<()> {
    if upper.is_null() {
        return Ok(());
    }
    if (base.is_map() && !upper.is_map()) || (base.is_list() && !upper.is_list()) {
        let (kind, place) = (if base.is_map() { "mapping" } else { "list" }, &base.origin);
        let error = Error::input(format!("this cannot be merged with the {kind} at {}:{}", place.file, place.line));
        return Err(upper.origin.locate(path, error.help("write it in the same form, or tag it `!override`")));
    }
    if let Some(items) = base.as_list_mut() {
        items.extend_from_slice(upper.items());
    } else if let Some(entries) = base.as_map_mut() {
        for (key, value) in upper.entries() {
            match entries.get_mut(key) {
                Some(old) => merge(old, value.clone(), &[path, &[key]].concat())?,
                None => drop(entries.insert(key.to_owned(), value.clone())),
            }
        }
    } else {
        *base = upper;
    }
    Ok(())
}

fn as_list(node: &Node) -> Vec<Node> {
    if node.as_text().is_some() {
        return vec![node.clone()];
    }
    let mut items = Vec::new();
    for (key, value) in node.entries() {
        let values = if value.is_list() { value.items() } else { std::slice::from_ref(value) };
        let pair = |value: &Node| {
            if value.is_null() { value.with(Shape::text(key)) } else { prefixed(&format!("{key}="), value) }
        };
        items.extend(values.iter().map(pair));
    }
    items.sort_by_cached_key(printed);
    [&items, node.items()].concat()
}

/// Of the items of a list that mean the same thing, the last takes the place of the first.
pub fn drop_repeats(node: &mut Node, path: &[&str]) {
    for (key, value) in node.entries_mut().filter(|(_, value)| value.is_list() || value.is_map()) {
        drop_repeats(value, &[path, &[key]].concat());
    }
    let (Some(identity), Some(items)) = (identity(path), node.as_list_mut()) else { return };
    // Compose compares mounts twice, and tidies their targets in between.
    let as_written = (path.last() == Some(&"volumes")).then_some(volume::written_target as Identity);
    for identity in as_written.into_iter().chain([identity]) {
        // An item that has no identity is malformed, and the schema will say so.
        let keyed = items.drain(..).enumerate().map(|(index, item)| (identity(&item).ok_or(index), item));
        *items = keyed.collect::<IndexMap<_, _>>().into_values().collect();
    }
}

type Identity = fn(&Node) -> Option<String>;

fn identity(path: &[&str]) -> Option<Identity> {
    fn name(item: &Node) -> Option<String> {
        item.as_text()?.split('=').next().map(str::to_owned)
    }
    fn file_target(item: &Node, folder: &str) -> Option<String> {
        let by_source = || Some(format!("{folder}/{}", item.as_text().or(item.text_at("source"))?));
        item.text_at("target").map(str::to_owned).or_else(by_source)
    }
    let keys = match path {
        ["networks", _, "labels"] => return Some(name),
        ["services", _, keys @ ..] => keys,
        _ => return None,
    };
    Some(match keys {
        ["annotations" | "cap_add" | "cap_drop" | "environment" | "labels" | "links" | "profiles" | "sysctls"]
        | ["dns" | "dns_opt" | "dns_search" | "tmpfs"]
        | ["build", "additional_contexts" | "args" | "labels" | "tags"]
        | ["deploy", "labels"]
        | ["networks", _, "aliases" | "link_local_ips"] => name,
        ["configs"] => |item| file_target(item, ""),
        ["secrets"] => |item| file_target(item, "/run/secrets"),
        ["devices"] => {
            |item| Some(item.text_at("target").or_else(|| item.as_text()?.split(':').take(2).last())?.into())
        }
        ["env_file"] => |item| Some(item.as_text().or(item.text_at("path"))?.into()),
        ["expose"] => |item| Some(printed(item)),
        ["ports"] => ports::identity,
        ["volumes"] => volume::target,
        _ => return None,
    })
}
