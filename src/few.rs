//! A map and a set that most often hold one entry, and keep that one in place.
//!
//! The router has several of them for each node. A hash table of its own for one entry takes more memory, and
//! reading it is one more trip to memory that no cache holds.

use std::hash::Hash;

use ahash::AHashMap;

/// Its entries are in no particular order.
#[derive(Clone)]
pub struct FewMap<K, V> {
    first: Option<(K, V)>,
    rest: Option<Box<AHashMap<K, V>>>,
}

impl<K, V> Default for FewMap<K, V> {
    fn default() -> Self {
        Self {
            first: None,
            rest: None,
        }
    }
}

impl<K: Eq + Hash, V> FewMap<K, V> {
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        match &self.first {
            Some((own, value)) if own == key => Some(value),
            _ => self.rest.as_ref()?.get(key),
        }
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match &mut self.first {
            Some((own, value)) if own == key => Some(value),
            _ => self.rest.as_mut()?.get_mut(key),
        }
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let belongs_first = match &self.first {
            Some((own, _)) => *own == key,
            None => self.get(&key).is_none(),
        };
        if belongs_first {
            &mut self.first.get_or_insert_with(|| (key, make())).1
        } else {
            self.rest.get_or_insert_default().entry(key).or_insert_with(make)
        }
    }

    /// Gives the value that the key had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(&key) {
            return Some(std::mem::replace(old, value));
        }
        self.get_or_insert_with(key, || value);
        None
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        match self.first.take_if(|(own, _)| own == key) {
            Some((_, value)) => Some(value),
            None => self.rest.as_mut()?.remove(key),
        }
    }

    pub fn retain(&mut self, keeps: impl Fn(&V) -> bool) {
        self.first.take_if(|(_, value)| !keeps(value));
        if let Some(rest) = &mut self.rest {
            rest.retain(|_, value| keeps(value));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let first = self.first.iter().map(|(key, value)| (key, value));
        first.chain(self.rest.iter().flat_map(|rest| rest.iter()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn into_values(self) -> impl Iterator<Item = V> {
        let rest = self.rest.into_iter().flat_map(|rest| *rest);
        self.first.into_iter().chain(rest).map(|(_, value)| value)
    }
}

#[derive(Clone)]
pub struct FewSet<T>(FewMap<T, ()>);

impl<T> Default for FewSet<T> {
    fn default() -> Self {
        Self(FewMap::default())
    }
}

impl<T: Eq + Hash> FewSet<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, item: &T) -> bool {
        self.0.get(item).is_some()
    }

    pub fn insert(&mut self, item: T) {
        self.0.insert(item, ());
    }

    pub fn remove(&mut self, item: &T) {
        self.0.remove(item);
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::FewMap;

    #[test]
    fn it_holds_what_an_ordinary_map_does() {
        let mut random = StdRng::seed_from_u64(1);
        let mut few = FewMap::default();
        let mut ordinary = BTreeMap::new();
        for value in 0..5000 {
            let key = random.random_range(0..4);
            match random.random_range(0..8) {
                0 | 1 => assert_eq!(few.insert(key, value), ordinary.insert(key, value)),
                2 | 3 => assert_eq!(
                    few.get_or_insert_with(key, || value),
                    ordinary.entry(key).or_insert(value)
                ),
                4 => {
                    few.retain(|value| value % 2 == 0);
                    ordinary.retain(|_, value| *value % 2 == 0);
                }
                _ => assert_eq!(few.remove(&key), ordinary.remove(&key)),
            }
            let held: BTreeMap<_, _> = few.iter().map(|(key, value)| (*key, *value)).collect();
            assert_eq!(held, ordinary);
            assert_eq!(few.len(), ordinary.len());
            assert_eq!(few.get(&key), ordinary.get(&key));
        }
    }
}
