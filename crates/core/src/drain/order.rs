//! Which pods leave first. Pure.

use super::{Containers, EvictionRefusal, Goal, Leaving, RemovalMethod, Rules};

/// Sets each pod's `wave`. Work is waited for before any service is disturbed, and the user's `evict_last` comes next.
///
/// Within each of those waves, a pod whose eviction is an outage goes after the pods that can move. That keeps its outage
/// short, and their replacements may need it to start, as an app needs its database.
pub fn sort_into_waves<'a>(leaving: impl Iterator<Item = &'a mut Leaving>, rules: &Rules<'_>) {
    let mut leaving: Vec<_> = leaving.collect();
    let spares_outages = rules.goal == Goal::Turn(Containers::MustStop) && rules.options.keeps_available();
    let is_outage = |it: &Leaving| {
        let is_alone = it.has_no_place || rules.around(&it.pod).is_only_replica;
        spares_outages && it.removal == RemovalMethod::Evict && it.tries == 0 && it.pod.is_serving() && is_alone
    };
    let users_wave = |it: &Leaving| rules.options.wave_of(&it.pod);
    let movable = leaving.iter().filter(|it| !is_outage(it) && moves_by_itself(it, rules));
    let first_with_movable = movable.map(|it| users_wave(it)).min();
    for it in &mut leaving {
        let goes_last = is_outage(it) && first_with_movable.is_some_and(|wave| wave <= users_wave(it));
        it.wave = if it.removal == RemovalMethod::Wait { 0 } else { 2 * users_wave(it) + usize::from(goes_last) };
    }
}

/// False for a pod that an operator guards. Longhorn frees its pod only after the others leave, so waiting would deadlock.
fn moves_by_itself(it: &Leaving, rules: &Rules<'_>) -> bool {
    let is_built_in = rules.around(&it.pod).budget_size.is_some();
    let has_operator = it.budgets.iter().any(|budget| budget.is_an_operators() || !is_built_in)
        || matches!(it.refusal, Some(EvictionRefusal::Denied(_)));
    it.removal.moves() && it.pod.is_live() && !it.accepted && !has_operator
}
