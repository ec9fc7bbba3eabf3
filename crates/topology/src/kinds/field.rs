//! Small finite fields, from which Slim Fly and the larger Zettaflies are wired.

/// GF(pⁿ). An element is a polynomial, written as a number whose digits in base p are its
/// coefficients.
pub(super) struct Field {
    prime: u32,
    order: u32,
    /// The successive powers of a primitive element, from the 0th.
    powers: Vec<u32>,
    logarithms: Vec<Option<u32>>,
}

impl Field {
    /// The field with `order` elements, which exists if that is a power of a prime.
    pub fn new(order: u32) -> Option<Self> {
        let mut field =
            Self { prime: prime_base(order)?, order, powers: vec![], logarithms: vec![] };
        field.powers = (1..order).find_map(|reduction| field.powers_of_x(reduction))?;
        field.logarithms = vec![None; order as usize];
        for (exponent, &power) in (0..).zip(&field.powers) {
            field.logarithms[power as usize] = Some(exponent);
        }
        Some(field)
    }

    /// The powers of x when xⁿ is replaced by `reduction`, if they are all the nonzero elements.
    fn powers_of_x(&self, reduction: u32) -> Option<Vec<u32>> {
        let times_x = |&element: &u32| {
            let (carry, shifted) =
                (element * self.prime / self.order, element * self.prime % self.order);
            Some(self.add_multiple(shifted, carry, reduction))
        };
        let mut powers: Vec<_> =
            std::iter::successors(Some(1), times_x).take(self.order as usize).collect();
        (powers.pop() == Some(1) && !powers[1..].contains(&1)).then_some(powers)
    }

    pub fn add(&self, a: u32, b: u32) -> u32 {
        self.add_multiple(a, 1, b)
    }

    fn add_multiple(&self, a: u32, times: u32, b: u32) -> u32 {
        let places = (0..self.order.ilog(self.prime)).map(|digit| self.prime.pow(digit));
        places.map(|place| (a / place + times * (b / place)) % self.prime * place).sum()
    }

    pub fn multiply(&self, a: u32, b: u32) -> u32 {
        let logarithm = |element: u32| self.logarithms[element as usize];
        logarithm(a).zip(logarithm(b)).map_or(0, |(a, b)| self.power(a + b))
    }

    /// A power of the primitive element.
    pub fn power(&self, exponent: u32) -> u32 {
        self.powers[exponent as usize % self.powers.len()]
    }
}

/// The prime that `number` is a power of.
pub(super) fn prime_base(number: u32) -> Option<u32> {
    let mut factors = (2..=number.isqrt()).chain((number > 1).then_some(number));
    let prime = factors.find(|&factor| number.is_multiple_of(factor))?;
    (prime.pow(number.ilog(prime)) == number).then_some(prime)
}
