//! Items sorted into numbered groups, in two allocations.

pub struct Groups<T> {
    /// Group `n` is `items[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Groups<T> {
    /// `each` is called twice, and must give the same items. They keep their order within a group.
    pub fn new(count: usize, each: impl Fn(&mut dyn FnMut(u32, T))) -> Self {
        let mut starts = vec![0; count + 2];
        each(&mut |group, _| starts[group as usize + 2] += 1);
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut items = vec![T::default(); starts[count + 1] as usize];
        each(&mut |group, item| {
            let next = &mut starts[group as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn get(&self, group: u32) -> &[T] {
        &self.items[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }
}
