//! Marks that are left out, because [memory](crate::memory) is short and their names are new.
//!
//! A region that is left out is like one that a filter rejects: its time stays with the one around it. The blackboard
//! counts the open ones of each attribute, so that their ends close nothing else. The quick path would not see that, and
//! is closed meanwhile.

use caliper_format::{Properties, Type, Value};

use super::State;
use super::annotate::Change;
use crate::blackboard::{Frame, branch_of};
use crate::memory;
use crate::tree::Attribute;

/// In place of a new text in a snapshot.
const LEFT_OUT: &str = "(left out)";

impl Change<'_> {
    fn is_new(&mut self, parent: Option<&'static Frame>, attribute: &Attribute, value: Value<'_>) -> bool {
        let blackboard = self.blackboard();
        match branch_of(attribute) {
            None => !blackboard.values.has_spare(),
            Some(branch) => {
                let parent = parent.unwrap_or_else(|| blackboard.tip(branch));
                !blackboard.tree.has_child(parent.node, attribute.id(), value)
            }
        }
    }

    #[inline]
    fn may_leave_out(&mut self) -> bool {
        memory::is_short() || !self.blackboard().left_out.is_empty()
    }

    fn is_open(&mut self, attribute: &Attribute) -> bool {
        self.blackboard().left_out.contains_key(&attribute.family_index())
    }

    /// Whether a begin is left out.
    #[inline]
    pub(super) fn leaves_out_begin(&mut self, attribute: &Attribute, value: Value<'_>) -> bool {
        let is_left_out = self.may_leave_out()
            && (self.is_open(attribute) || memory::is_short() && self.is_new(None, attribute, value));
        if is_left_out {
            memory::leave_out();
            self.blackboard().left_out.entry(attribute.family_index()).or_default().0 += 1;
        }
        is_left_out
    }

    /// Whether a set is left out, or is dealt with here. The value that it would have replaced ends, and it counts as open
    /// in that one's place.
    #[inline]
    pub(super) fn leaves_out_set(&mut self, attribute: &'static Attribute, value: Value<'_>) -> bool {
        if !self.may_leave_out() {
            return false;
        }
        let family = attribute.family_index();
        match self.blackboard().left_out.get(&family).copied() {
            Some((1, true)) if !(memory::is_short() && self.is_new(None, attribute, value)) => {
                self.blackboard().left_out.remove(&family);
                self.begin(attribute, value);
                return true;
            }
            Some(_) => {}
            None => {
                let Some(branch) = branch_of(attribute).filter(|_| memory::is_short()) else { return false };
                let old = self.blackboard().find(attribute);
                let is_first_global = attribute.has(Properties::GLOBAL) && old.is_none();
                if is_first_global || !self.is_new(old.and_then(|old| old.parent), attribute, value) {
                    return false;
                } else if let Some(old) = old {
                    self.end_frame(branch, old, false, 0);
                }
                self.blackboard().left_out.insert(family, (1, true));
            }
        }
        memory::leave_out();
        true
    }

    /// Whether an end is that of a begin which was left out.
    #[inline]
    pub(super) fn leaves_out_end(&mut self, attribute: &Attribute) -> bool {
        let open = &mut self.blackboard().left_out;
        let Some((count, _)) = (!open.is_empty()).then(|| open.get_mut(&attribute.family_index())).flatten() else {
            return false;
        };
        *count -= 1;
        open.retain(|_, (count, _)| *count > 0);
        true
    }
}

impl State {
    /// After a change of the thread's blackboard or the process's: closes or opens the quick path.
    #[inline]
    pub(super) fn follow_left_out(&mut self, is_shared: bool, has_open: bool) {
        if self.has_left_out[usize::from(is_shared)] != has_open {
            self.has_left_out[usize::from(is_shared)] = has_open;
            self.thread().gate.close_quick_entry(self.has_left_out.contains(&true));
        }
    }

    /// What stands for a text that has no node.
    #[cold]
    pub(super) fn stand_in_value(&self) -> Value<'static> {
        memory::leave_out();
        LEFT_OUT.into()
    }

    /// What stands for a new attribute. No snapshot shows it.
    #[cold]
    pub(super) fn stand_in_attribute(&self, value_type: Type) -> &'static Attribute {
        memory::leave_out();
        let properties = Properties::AS_VALUE | Properties::HIDDEN | Properties::SKIP_EVENTS | Properties::THREAD;
        let name = format!("cali.left.out#{}", value_type.name());
        self.runtime.tree.create_attribute(name.as_bytes(), value_type, properties, &[])
    }
}
