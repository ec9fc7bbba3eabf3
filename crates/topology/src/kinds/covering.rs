//! Global wiring: which units (regions or groups) meet at which global router or cable.

use super::field::{Field, prime_base};

/// A unit at a meeting, and which of the unit's own meetings this is, counted from 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub unit: u32,
    pub position: u32,
}

/// Meetings of at most `size` of the `units`, such that every two units meet exactly once.
pub(super) fn meetings(units: u32, size: u32) -> Vec<Vec<Seat>> {
    if size == 2 {
        let seat = |unit, other| Seat { unit, position: (other + units - unit - 1) % units };
        let pairs = (0..units).flat_map(|a| (a + 1..units).map(move |b| (a, b)));
        return pairs.map(|(a, b)| vec![seat(a, b), seat(b, a)]).collect();
    }
    let mut attended = vec![0; units as usize];
    let mut seat = |unit: u32| {
        attended[unit as usize] += 1;
        Seat { unit, position: attended[unit as usize] - 1 }
    };
    lines(0, units, size)
        .into_iter()
        .map(|line| line.into_iter().map(&mut seat).collect())
        .collect()
}

/// The most meetings that any one unit attends, or a little more.
pub(super) fn meetings_per_unit(units: u32, size: u32) -> u32 {
    if size == 2 || units <= 1 {
        units - 1
    } else if units <= size {
        1
    } else {
        let rows = rows(units, size);
        rows + meetings_per_unit(rows, size).max(meetings_per_unit((units - 1) % rows + 1, size))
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

/// The least prime power that leaves no more columns than a meeting has seats, or than there are rows.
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
            let (mut pairs, mut seats) = (BTreeSet::new(), BTreeSet::new());
            for meeting in meetings(units, size) {
                assert!(meeting.len() <= size as usize);
                for (index, a) in meeting.iter().enumerate() {
                    assert!(a.position < meetings_per_unit(units, size));
                    assert!(seats.insert((a.unit, a.position)));
                    assert!(meeting[..index].iter().all(|b| pairs.insert((b.unit, a.unit))));
                }
            }
            assert_eq!(pairs.len() as u32, units * (units - 1) / 2, "{units} by {size}");
        }
    }
}
