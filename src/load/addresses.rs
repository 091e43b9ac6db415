//! Assigns addresses. Antithesis spares those from a boundary upwards, so the side of it that a
//! service is on must be the side that it asked for.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use super::file::NetworkSpec;
use crate::base::error::{Error, Result};
use crate::base::yaml::Document;

pub const DEFAULT_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 20, 20, 0), 24);

/// Just past the middle, which for a /24 is Antithesis's own .130.
pub fn default_boundary(subnet: Ipv4Net) -> Ipv4Addr {
    (subnet.network().to_bits() + subnet.hostmask().to_bits() / 2 + 3).into()
}

pub struct Network {
    pub subnet: Ipv4Net,
    fault_free_from: Ipv4Addr,
}

pub struct Request<'a> {
    pub service: &'a str,
    /// Its key in `services:`.
    pub group: &'a str,
    pub faults: bool,
    pub pin: Option<Ipv4Addr>,
}

impl Network {
    pub fn new(spec: &NetworkSpec, document: &Document) -> Result<Self> {
        let text = spec.subnet.clone().unwrap_or(DEFAULT_SUBNET.to_string());
        let bad_subnet = |why: &str| document.error(&["network", "subnet"], format_args!("`{text}` {why}"));
        let subnet: Ipv4Net = text.parse().map_err(|_| bad_subnet("is not an IPv4 subnet such as 10.20.20.0/24"))?;
        if subnet != subnet.trunc() {
            return Err(bad_subnet("is an address inside a subnet").help(format!("write {}", subnet.trunc())));
        }
        if !(8..=29).contains(&subnet.prefix_len()) {
            return Err(bad_subnet("must have a prefix from /8 to /29"));
        }
        let (first, last) = (subnet.network().to_bits(), subnet.broadcast().to_bits());
        let fault_free_from = spec.fault_free_from.unwrap_or(default_boundary(subnet));
        if !(first + 2..last).contains(&fault_free_from.to_bits()) {
            let message = format_args!("{fault_free_from} is not a usable address of {subnet}");
            let help = format!("choose one in {}", span(&(first + 2..=last - 1)));
            return Err(document.error(&["network", "fault_free_from"], message).help(help));
        }
        Ok(Self { subnet, fault_free_from })
    }

    /// The network's own address and the gateway's come first, and the broadcast address last.
    fn range(&self, faults: bool) -> RangeInclusive<u32> {
        let boundary = self.fault_free_from.to_bits();
        if faults {
            self.subnet.network().to_bits() + 2..=boundary - 1
        } else {
            boundary..=self.subnet.broadcast().to_bits() - 1
        }
    }

    /// One address for each request, in order, from the bottom of its range.
    pub fn assign(&self, requests: &[Request], document: &Document) -> Result<Vec<Ipv4Addr>> {
        let mut pinned = HashMap::new();
        for request in requests {
            let Some(pin) = request.pin else { continue };
            let locate = |error| document.locate(&["services", request.group, "address"], error);
            self.check_pin(request, pin).map_err(locate)?;
            if let Some(other) = pinned.insert(pin, request.service) {
                let clash = Error::input(format!("{other} and {} both have {pin}", request.service));
                return Err(locate(clash.help("pin one of them elsewhere, or remove its `address`")));
            }
        }

        let free = |faults| self.range(faults).map(Ipv4Addr::from).filter(|address| !pinned.contains_key(address));
        let (mut with_faults, mut without) = (free(true), free(false));
        let next = |request: &Request| {
            let free = if request.faults { &mut with_faults } else { &mut without };
            request
                .pin
                .or_else(|| free.next())
                .ok_or_else(|| document.locate(&["network"], self.overflow(request.faults, requests)))
        };
        requests.iter().map(next).collect()
    }

    fn check_pin(&self, request: &Request, pin: Ipv4Addr) -> Result<()> {
        let (name, range) = (request.service, self.range(request.faults));
        if range.contains(&pin.to_bits()) {
            return Ok(());
        }
        let choose = format!("choose an address in {}", span(&range));
        if !self.range(!request.faults).contains(&pin.to_bits()) {
            return Err(Error::input(format!("{pin} is not a usable address of {}", self.subnet)).help(choose));
        }
        let (gets, side) = if request.faults { ("gets", "at or above") } else { ("gets no", "below") };
        Err(Error::input(format!(
            "{name} {gets} faults, but {pin} is {side} fault_free_from ({})",
            self.fault_free_from
        ))
        .help(format!("{choose}, or set `faults: {}`", !request.faults)))
    }

    fn overflow(&self, faults: bool, requests: &[Request]) -> Error {
        let wanted = requests.iter().filter(|request| request.faults == faults).count();
        let range = self.range(faults);
        let (kind, direction) = if faults { ("get faults", "raise") } else { ("are fault-free", "lower") };
        Error::input(format!(
            "{wanted} services {kind}, but their range holds {} ({})",
            range.clone().count(),
            span(&range)
        ))
        .help(format!("{direction} network.fault_free_from, or set a larger network.subnet such as 10.20.0.0/16"))
    }
}

fn span(range: &RangeInclusive<u32>) -> String {
    if range.is_empty() {
        return "an empty range".into();
    }
    format!("{} to {}", Ipv4Addr::from(*range.start()), Ipv4Addr::from(*range.end()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_address_is_unique_and_on_its_own_side_or_there_is_an_error(
            boundary in 2u8..15,
            wishes in prop::collection::vec((any::<bool>(), prop::option::weighted(0.15, 0u8..17)), 0..12),
        ) {
            let address = |last| Ipv4Addr::new(10, 0, 0, last);
            let document = Document::parse("t.yml", "").unwrap();
            let spec = NetworkSpec { subnet: Some("10.0.0.0/28".into()), fault_free_from: Some(address(boundary)) };
            let requests: Vec<_> = wishes.iter().map(|&(faults, pin)| Request { service: "s", group: "s", faults, pin: pin.map(address) }).collect();
            let side = |faults| if faults { 2..boundary } else { boundary..15 };

            let mut pins = HashSet::new();
            let is_possible = wishes.iter().all(|(faults, pin)| pin.is_none_or(|pin| side(*faults).contains(&pin) && pins.insert(pin)))
                && [true, false].iter().all(|&faults| wishes.iter().filter(|wish| wish.0 == faults).count() <= side(faults).len());
            let assigned = Network::new(&spec, &document).unwrap().assign(&requests, &document);
            prop_assert_eq!(assigned.is_ok(), is_possible);

            let mut seen = HashSet::new();
            for (given, request) in assigned.unwrap_or_default().into_iter().zip(&requests) {
                prop_assert!(seen.insert(given) && side(request.faults).contains(&given.octets()[3]));
                prop_assert!(request.pin.is_none_or(|pin| pin == given));
            }
        }
    }
}
