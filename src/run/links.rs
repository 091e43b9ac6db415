//! Which links a network fault touches. Only links between services that get faults are ever among them.

use std::collections::{BTreeMap, BTreeSet};

use crate::schedule::{NetworkFault, Shape};

/// For each service, the senders whose packets the fault acts on as they arrive.
pub type Links = BTreeMap<String, BTreeSet<String>>;

pub fn affected(fault: NetworkFault, targets: &[String], everyone: &[String]) -> Links {
    let place = |name: &String| targets.iter().position(|target| target == name);
    let is_affected = |receiver: &String, sender: &String| {
        let (to, from) = (place(receiver), place(sender));
        let NetworkFault::Partition(shape) = fault else { return to.is_some() || from.is_some() };
        match (shape, to.zip(from)) {
            (Shape::Split, _) => to.is_some() != from.is_some(),
            (Shape::OneWay, _) => to.is_some() && from.is_none(),
            (Shape::Bridge, Some((to, from))) => to.min(from) < targets.len() / 2 && to.max(from) > targets.len() / 2,
            (Shape::Ring, Some((to, from))) => !are_neighbours(to, from, targets.len()),
            (Shape::Between, Some(_)) => true,
            (_, None) => false,
        }
    };
    let senders = |receiver: &String| {
        everyone.iter().filter(|sender| *sender != receiver && is_affected(receiver, sender)).cloned().collect()
    };
    let links = everyone.iter().map(|receiver| (receiver.clone(), senders(receiver)));
    links.filter(|(_, senders): &(String, BTreeSet<String>)| !senders.is_empty()).collect()
}

/// Each hears just enough to see a majority. Among three, everyone is a neighbour, so each hears only the next.
fn are_neighbours(to: usize, from: usize, size: usize) -> bool {
    let ahead = (from + size - to) % size;
    if size <= 3 { ahead == 1 } else { ahead.min(size - ahead) <= (size / 2).div_ceil(2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(fault: NetworkFault, targets: &str, everyone: &str) -> String {
        let names = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
        let links = affected(fault, &names(targets), &names(everyone));
        links.into_iter().map(|(to, from)| format!("{to}<{}", String::from_iter(from))).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_shape_cuts_its_own_links() {
        let partition = |shape, targets, everyone| cuts(NetworkFault::Partition(shape), targets, everyone);
        assert_eq!(partition(Shape::Split, "ab", "abcde"), "a<cde b<cde c<ab d<ab e<ab");
        assert_eq!(partition(Shape::OneWay, "a", "abc"), "a<bc");
        assert_eq!(partition(Shape::Bridge, "abcde", "abcdex"), "a<de b<de d<ab e<ab");
        assert_eq!(partition(Shape::Ring, "abcde", "abcde"), "a<cd b<de c<ae d<ab e<bc");
        assert_eq!(partition(Shape::Ring, "abc", "abc"), "a<c b<a c<b");
        assert_eq!(partition(Shape::Between, "ab", "abc"), "a<b b<a");
        assert_eq!(partition(Shape::Split, "abc", "abc"), "");
        assert_eq!(cuts(NetworkFault::Loss { percent: 1 }, "a", "abc"), "a<bc b<a c<a");
    }
}
