//! Global wiring: a covering design. Each *block* is the units (regions or groups) that one global
//! router or cable joins.

use super::field::{Field, prime_base};

/// A unit in a block, and which of the unit's own blocks this is, counted from 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub unit: u32,
    pub position: u32,
}

/// Blocks of at most `size` of the `units`, such that every two units meet exactly once.
pub(super) fn blocks(units: u32, size: u32) -> Vec<Vec<Member>> {
    if size == 2 {
        let member = |unit, other| Member { unit, position: (other + units - unit - 1) % units };
        let pairs = (0..units).flat_map(|a| (a + 1..units).map(move |b| (a, b)));
        return pairs.map(|(a, b)| vec![member(a, b), member(b, a)]).collect();
    }
    let mut counts = vec![0; units as usize];
    let mut member = |unit: u32| {
        counts[unit as usize] += 1;
        Member { unit, position: counts[unit as usize] - 1 }
    };
    lines(0, units, size)
        .into_iter()
        .map(|line| line.into_iter().map(&mut member).collect())
        .collect()
}

/// The most blocks that any one unit is in, or a little more.
pub(super) fn blocks_per_unit(units: u32, size: u32) -> u32 {
    if size == 2 || units <= 1 {
        units - 1
    } else if units <= size {
        1
    } else {
        let rows = rows(units, size);
        rows + blocks_per_unit(rows, size).max(blocks_per_unit((units - 1) % rows + 1, size))
    }
}

/// Lays the units out in columns as high as a finite field is large. Two units of different columns
/// then lie on exactly one line over that field, and each column is covered in the same way.
fn lines(first: u32, units: u32, size: u32) -> Vec<Vec<u32>> {
    let mut all = Vec::new();
    if units <= size {
        all.push((first..first + units).collect());
    } else {
        let rows = rows(units, size);
        let field = Field::new(rows).expect("the rows are a power of a prime");
        let columns = 0..units.div_ceil(rows);
        for (slope, offset) in (0..rows).flat_map(|slope| (0..rows).map(move |row| (slope, row))) {
            let points =
                columns.clone().map(|x| x * rows + field.add(field.multiply(slope, x), offset));
            all.push(points.filter(|&point| point < units).map(|point| first + point).collect());
        }
        for start in columns.map(|column| column * rows) {
            all.extend(lines(first + start, rows.min(units - start), size));
        }
    }
    all.retain(|line: &Vec<u32>| line.len() > 1);
    all
}

/// The least prime power that leaves no more columns than a block has members, or than there are rows.
fn rows(units: u32, size: u32) -> u32 {
    let fits = |&rows: &u32| prime_base(rows).is_some() && units.div_ceil(rows) <= rows;
    (units.div_ceil(size)..).find(fits).expect("primes do not end")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_two_units_meet_exactly_once() {
        for (units, size) in (2..70).flat_map(|units| (2..9).map(move |size| (units, size))) {
            let (mut pairs, mut members) = (BTreeSet::new(), BTreeSet::new());
            for block in blocks(units, size) {
                assert!(block.len() <= size as usize);
                for (index, a) in block.iter().enumerate() {
                    assert!(a.position < blocks_per_unit(units, size));
                    assert!(members.insert((a.unit, a.position)));
                    assert!(block[..index].iter().all(|b| pairs.insert((b.unit, a.unit))));
                }
            }
            assert_eq!(pairs.len() as u32, units * (units - 1) / 2, "{units} by {size}");
        }
    }
}
