//! Refusing impossible parameters, with the nearest ones that work.

use std::ops::RangeInclusive;

use crate::TopologyError;

/// Above any switch that is built, and low enough that no count overflows.
pub(super) const MAX_RADIX: u32 = 4096;

pub(super) fn within(
    key: &str,
    value: u32,
    range: RangeInclusive<u32>,
) -> Result<(), TopologyError> {
    let (least, most) = (*range.start(), *range.end());
    one_of(key, value, range, &format!("from {least} to {most}"), |_| true)
}

pub(super) fn even_radix(radix: u32) -> Result<(), TopologyError> {
    let rule = format!("even and from 2 to {MAX_RADIX}");
    one_of("radix", radix, 2..=MAX_RADIX, &rule, |radix| radix.is_multiple_of(2))
}

/// Accepts a `value` that is in `range` and `works`, as `rule` says in words.
pub(super) fn one_of(
    key: &str,
    value: u32,
    range: RangeInclusive<u32>,
    rule: &str,
    works: impl Fn(u32) -> bool,
) -> Result<(), TopologyError> {
    if range.contains(&value) && works(value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let below = (least..=most.min(value)).rev().find(|&other| works(other));
    let above = (least.max(value)..=most).find(|&other| works(other));
    Err(refusal(key, value, rule, [below, above]))
}

/// The ports that remain of `ports` at a `ratio` of that many to one.
pub(super) fn thinned(key: &str, ratio: f64, ports: u32) -> Result<u32, TopologyError> {
    let exact = f64::from(ports) / ratio;
    let whole = exact.round().clamp(1.0, f64::from(ports));
    // Thirds cannot be written exactly; three decimals are enough to mean them.
    if (f64::from(ports) / whole - ratio).abs() < 1e-3 {
        return Ok(whole as u32);
    }
    let ratio_with = |left: f64| {
        let left = if left >= 1.0 { left.min(f64::from(ports)) } else { 1.0 };
        Some((f64::from(ports) / left * 1e3).round() / 1e3)
    };
    let (below, above) = (ratio_with(exact.ceil()), ratio_with(exact.floor()));
    let rule = format!("at least 1 and leave a whole number of the {ports} uplinks");
    Err(refusal(key, ratio, &rule, [below, above.filter(|_| above != below)]))
}

/// A spine's ports to leaves and to cores, at a `ratio` of that many to one. The first are `usual`,
/// or else the fewest more, in steps of `step`, that leave a whole number of the second.
pub(super) fn spine_ports(
    ratio: f64,
    (usual, step): (u32, u32),
    radix: u32,
) -> Result<(u32, u32), TopologyError> {
    let splits = || {
        let downs = (usual..radix).step_by(step as usize);
        downs.flat_map(|down| (1..=down.min(radix - down)).rev().map(move |up| (down, up)))
    };
    let ratio_of = |(down, up): (u32, u32)| f64::from(down) / f64::from(up);
    splits().find(|&split| (ratio_of(split) - ratio).abs() < 1e-3).ok_or_else(|| {
        let ratios = || splits().map(|split| (ratio_of(split) * 1e3).round() / 1e3);
        let below = ratios().filter(|&other| other < ratio).reduce(f64::max);
        let above = ratios().filter(|&other| other > ratio).reduce(f64::min);
        let rule = format!("at least 1 and split a spine's {radix} ports into whole numbers");
        refusal("core_oversubscription", ratio, &rule, [below, above])
    })
}

fn refusal<T: ToString>(key: &str, value: T, rule: &str, nearest: [Option<T>; 2]) -> TopologyError {
    let nearest: Vec<_> = nearest.iter().flatten().map(T::to_string).collect();
    let advice = match nearest.as_slice() {
        [] => String::new(),
        [only] => format!("; the nearest that works is {only}"),
        both => format!("; the nearest that work are {}", both.join(" and ")),
    };
    let message = format!("`{key}` is {}, but must be {rule}{advice}", value.to_string());
    TopologyError::at(format!("topology.{key}"), message)
}
