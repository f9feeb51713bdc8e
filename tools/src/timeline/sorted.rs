//! Values that are sorted by a key in bounded memory, through a [`Spool`].

use std::marker::PhantomData;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::spool::{Chunk, Entries, Spool};

/// Some lists, which are written and then closed. Values with one key keep their order.
pub(super) struct Sorted<T> {
    spool: Spool,
    lists: Vec<Vec<Chunk>>,
    bytes: Vec<u8>,
    values: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Sorted<T> {
    /// With so many lists. What does not fit in memory waits in `folder`.
    pub fn new(folder: &Path, count: usize) -> Sorted<T> {
        let mut spool = Spool::new(folder.to_owned());
        let lists = (0..count).map(|_| spool.new_strand()).map(|_| Vec::new()).collect();
        Sorted { spool, lists, bytes: Vec::new(), values: PhantomData }
    }

    pub fn push(&mut self, list: usize, key: u64, value: &T) -> Result<()> {
        self.bytes.clear();
        self.bytes = postcard::to_extend(value, std::mem::take(&mut self.bytes))?;
        self.spool.push(list, key, &self.bytes)
    }

    pub fn closed(mut self) -> Sorted<T> {
        self.lists = (0..self.lists.len()).map(|list| self.spool.take(list)).collect();
        self
    }

    /// Once it is closed. Any number of readers may be at work.
    pub fn read(&self, list: usize) -> Result<Reader<'_, T>> {
        let mut reader = Reader { entries: self.spool.entries(&self.lists[list]), next: None };
        reader.take().map(|_| reader)
    }
}

pub(super) struct Reader<'a, T> {
    entries: Entries<'a>,
    next: Option<(u64, T)>,
}

impl<T: DeserializeOwned> Reader<'_, T> {
    pub fn peek(&self) -> Option<&(u64, T)> {
        self.next.as_ref()
    }

    /// That of the next value.
    pub fn key(&self) -> Option<u64> {
        self.next.as_ref().map(|(key, _)| *key)
    }

    pub fn take(&mut self) -> Result<Option<(u64, T)>> {
        let next = self.entries.next()?.map(|(key, bytes)| postcard::from_bytes(bytes).map(|value| (key, value)));
        Ok(std::mem::replace(&mut self.next, next.transpose()?))
    }

    /// The next value, if it has this key.
    pub fn take_of(&mut self, key: u64) -> Result<Option<T>> {
        Ok(self.take_if(|next| next == key)?.map(|(_, value)| value))
    }

    #[inline]
    pub fn take_if(&mut self, is_due: impl FnOnce(u64) -> bool) -> Result<Option<(u64, T)>> {
        if self.key().is_some_and(is_due) { self.take() } else { Ok(None) }
    }
}
