//! TigerBeetle 0.16's state machine, on one thread. Each list of refusals is in order of precedence.

use rustc_hash::{FxHashMap, FxHashSet};

use super::records::AccountFlag::*;
use super::records::TransferFlag::*;
use super::records::{Account, Filter, FilterFlag, Id, Transfer};
use super::table::{Record, Table};

pub const OK: &str = "ok";
/// These depend on the ledger's state, so a retry might have gone otherwise, and the id is burnt to prevent it.
const TRANSIENT: [&str; 7] = [
    "debit_account_not_found",
    "credit_account_not_found",
    "pending_transfer_not_found",
    "exceeds_credits",
    "exceeds_debits",
    "debit_account_already_closed",
    "credit_account_already_closed",
];

/// The error is the result's name.
type Decision = Result<(), &'static str>;

macro_rules! refuse {
    ($($result:ident if $condition:expr),+ $(,)?) => {
        $(if $condition { return Err(stringify!($result)); })+
    };
}

#[derive(Default)]
pub struct Ledger {
    pub accounts: Table<Account>,
    pub transfers: Table<Transfer>,
    /// For each pending transfer that has been settled: whether it was posted.
    settled: FxHashMap<Id, bool>,
    pub burnt: FxHashSet<Id>,
    /// What the accounts were before each change that the current chain made.
    overwritten: Vec<Account>,
}

impl Ledger {
    pub fn create_accounts(&mut self, batch: &[Account], timestamp: u64) -> Vec<&'static str> {
        self.create_all(batch, timestamp, Self::create_account)
    }

    pub fn create_transfers(&mut self, batch: &[Transfer], timestamp: u64) -> Vec<&'static str> {
        self.create_all(batch, timestamp, |ledger, transfer, timestamp| {
            let decision = ledger.create_transfer(transfer, timestamp);
            ledger.burnt.extend(decision.is_err_and(|result| TRANSIENT.contains(&result)).then_some(transfer.id));
            decision
        })
    }

    pub fn account_transfers(&self, filter: &Filter) -> Vec<Transfer> {
        let is_on = |side, account: Id| filter.flags.contains(&side) && account == filter.account_id;
        self.transfers.query(filter, |it| {
            is_on(FilterFlag::Debits, it.debit_account_id) || is_on(FilterFlag::Credits, it.credit_account_id)
        })
    }

    /// The batch's last event has its `timestamp`. A chain of linked events stands or falls as one.
    fn create_all<T: Record>(
        &mut self,
        batch: &[T],
        timestamp: u64,
        create: fn(&mut Self, &T, u64) -> Decision,
    ) -> Vec<&'static str> {
        let mut results = Vec::new();
        for chain in batch.split_inclusive(|event| !event.is_linked()) {
            let (start, sizes) = (results.len(), (self.accounts.rows.len(), self.transfers.rows.len()));
            let is_open = |position: usize| start + position + 1 == batch.len() && chain[position].is_linked();
            let mut attempt = |(position, event): (usize, &T)| {
                refuse!(linked_event_chain_open if is_open(position), timestamp_must_be_zero if event.timestamp() != 0);
                create(self, event, timestamp.saturating_sub((batch.len() - start - position - 1) as u64))
            };
            let failure = chain.iter().enumerate().find_map(|event| Some((event.0, attempt(event).err()?)));
            results.extend((0..chain.len()).map(|position| match failure {
                None => OK,
                Some((culprit, result)) if culprit == position => result,
                Some(_) if is_open(position) => "linked_event_chain_open",
                Some(_) => "linked_event_failed",
            }));
            if failure.is_some() {
                self.undo(sizes);
            }
            self.overwritten.clear();
        }
        results
    }

    fn undo(&mut self, (accounts, transfers): (usize, usize)) {
        while let Some(account) = self.overwritten.pop() {
            self.accounts.rows.insert(account.id, account);
        }
        while self.accounts.rows.len() > accounts {
            self.accounts.pop();
        }
        while self.transfers.rows.len() > transfers {
            self.transfers.pop().map(|transfer| self.settled.remove(&transfer.pending_id));
        }
    }

    fn create_account(&mut self, new: &Account, timestamp: u64) -> Decision {
        refuse!(id_must_not_be_zero if new.id == 0, id_must_not_be_int_max if new.id == Id::MAX);
        if let Some(old) = self.accounts.rows.get(&new.id) {
            refuse!(
                exists_with_different_flags if new.flags != old.flags,
                exists_with_different_user_data_128 if new.user_data_128 != old.user_data_128,
                exists_with_different_user_data_64 if new.user_data_64 != old.user_data_64,
                exists_with_different_user_data_32 if new.user_data_32 != old.user_data_32,
                exists_with_different_ledger if new.ledger != old.ledger,
                exists_with_different_code if new.code != old.code,
            );
            return Err("exists");
        }
        refuse!(
            flags_are_mutually_exclusive if new.flags.contains(&DebitsMustNotExceedCredits) && new.flags.contains(&CreditsMustNotExceedDebits),
            debits_pending_must_be_zero if new.debits_pending != 0,
            debits_posted_must_be_zero if new.debits_posted != 0,
            credits_pending_must_be_zero if new.credits_pending != 0,
            credits_posted_must_be_zero if new.credits_posted != 0,
            ledger_must_not_be_zero if new.ledger == 0,
            code_must_not_be_zero if new.code == 0,
        );
        self.accounts.push(Account { timestamp, ..new.clone() });
        Ok(())
    }

    fn create_transfer(&mut self, new: &Transfer, timestamp: u64) -> Decision {
        refuse!(id_must_not_be_zero if new.id == 0, id_must_not_be_int_max if new.id == Id::MAX);
        if let Some(old) = self.transfers.rows.get(&new.id) {
            return self.compare_with_existing(new, old);
        }
        refuse!(id_already_failed if self.burnt.contains(&new.id));
        let transfer = if new.settles_another() { self.settle(new) } else { self.move_money(new) }?;
        self.transfers.push(Transfer { timestamp, ..transfer });
        Ok(())
    }

    fn compare_with_existing(&self, new: &Transfer, old: &Transfer) -> Decision {
        refuse!(
            exists_with_different_flags if new.flags != old.flags,
            exists_with_different_pending_id if new.pending_id != old.pending_id,
        );
        let new = self.transfers.rows.get(&new.pending_id).map_or(new.clone(), |pending| filled_in(new, pending));
        let is_balancing = new.is(BalancingDebit) || new.is(BalancingCredit);
        refuse!(
            exists_with_different_debit_account_id if new.debit_account_id != old.debit_account_id,
            exists_with_different_credit_account_id if new.credit_account_id != old.credit_account_id,
            exists_with_different_amount if if is_balancing { new.amount < old.amount } else { new.amount != old.amount },
            exists_with_different_user_data_128 if new.user_data_128 != old.user_data_128,
            exists_with_different_user_data_64 if new.user_data_64 != old.user_data_64,
            exists_with_different_user_data_32 if new.user_data_32 != old.user_data_32,
            exists_with_different_ledger if new.ledger != old.ledger,
            exists_with_different_code if new.code != old.code,
        );
        Err("exists")
    }

    /// Returns the transfer as it is stored.
    fn move_money(&mut self, new: &Transfer) -> Result<Transfer, &'static str> {
        refuse!(
            debit_account_id_must_not_be_zero if new.debit_account_id == 0,
            debit_account_id_must_not_be_int_max if new.debit_account_id == Id::MAX,
            credit_account_id_must_not_be_zero if new.credit_account_id == 0,
            credit_account_id_must_not_be_int_max if new.credit_account_id == Id::MAX,
            accounts_must_be_different if new.debit_account_id == new.credit_account_id,
            pending_id_must_be_zero if new.pending_id != 0,
            closing_transfer_must_be_pending if !new.is(Pending) && (new.is(ClosingDebit) || new.is(ClosingCredit)),
            ledger_must_not_be_zero if new.ledger == 0,
            code_must_not_be_zero if new.code == 0,
        );
        let (mut debit, mut credit) = self.accounts_of(new)?;
        let (debits, credits) =
            (debit.debits_pending + debit.debits_posted, credit.credits_pending + credit.credits_posted);
        let room = |flag, room: u128| if new.is(flag) { room } else { u128::MAX };
        let amount = (new.amount)
            .min(room(BalancingDebit, debit.credits_posted.saturating_sub(debits)))
            .min(room(BalancingCredit, credit.debits_posted.saturating_sub(credits)));
        let overflows = |balance: u128| balance.checked_add(amount).is_none();
        refuse!(
            accounts_must_have_the_same_ledger if debit.ledger != credit.ledger,
            transfer_must_have_the_same_ledger_as_accounts if new.ledger != debit.ledger,
            debit_account_already_closed if debit.flags.contains(&Closed),
            credit_account_already_closed if credit.flags.contains(&Closed),
            overflows_debits_pending if new.is(Pending) && overflows(debit.debits_pending),
            overflows_credits_pending if new.is(Pending) && overflows(credit.credits_pending),
            overflows_debits_posted if overflows(debit.debits_posted),
            overflows_credits_posted if overflows(credit.credits_posted),
            overflows_debits if overflows(debits),
            overflows_credits if overflows(credits),
            exceeds_credits if debit.flags.contains(&DebitsMustNotExceedCredits) && debits + amount > debit.credits_posted,
            exceeds_debits if credit.flags.contains(&CreditsMustNotExceedDebits) && credits + amount > credit.debits_posted,
        );
        *(if new.is(Pending) { &mut debit.debits_pending } else { &mut debit.debits_posted }) += amount;
        *(if new.is(Pending) { &mut credit.credits_pending } else { &mut credit.credits_posted }) += amount;
        debit.flags.extend(new.is(ClosingDebit).then_some(Closed));
        credit.flags.extend(new.is(ClosingCredit).then_some(Closed));
        self.update([debit, credit]);
        Ok(Transfer { amount, ..new.clone() })
    }

    /// Posts or voids. Returns the transfer as it is stored.
    fn settle(&mut self, given: &Transfer) -> Result<Transfer, &'static str> {
        let is_post = given.is(PostPendingTransfer);
        refuse!(
            flags_are_mutually_exclusive if given.flags.len() - usize::from(given.is_linked()) > 1,
            pending_id_must_not_be_zero if given.pending_id == 0,
            pending_id_must_not_be_int_max if given.pending_id == Id::MAX,
            pending_id_must_be_different if given.pending_id == given.id,
        );
        let pending = self.transfers.rows.get(&given.pending_id).ok_or("pending_transfer_not_found")?;
        let (new, (mut debit, mut credit)) = (filled_in(given, pending), self.accounts_of(pending)?);
        refuse!(
            pending_transfer_not_pending if !pending.is(Pending),
            pending_transfer_has_different_debit_account_id if new.debit_account_id != pending.debit_account_id,
            pending_transfer_has_different_credit_account_id if new.credit_account_id != pending.credit_account_id,
            pending_transfer_has_different_ledger if new.ledger != pending.ledger,
            pending_transfer_has_different_code if new.code != pending.code,
            exceeds_pending_transfer_amount if new.amount > pending.amount,
            pending_transfer_has_different_amount if !is_post && new.amount < pending.amount,
            pending_transfer_already_posted if self.settled.get(&pending.id) == Some(&true),
            pending_transfer_already_voided if self.settled.contains_key(&pending.id),
            debit_account_already_closed if is_post && debit.flags.contains(&Closed),
            credit_account_already_closed if is_post && credit.flags.contains(&Closed),
        );
        debit.debits_pending -= pending.amount;
        credit.credits_pending -= pending.amount;
        if is_post {
            debit.debits_posted += new.amount;
            credit.credits_posted += new.amount;
        } else {
            debit.flags.retain(|flag| *flag != Closed || !pending.is(ClosingDebit));
            credit.flags.retain(|flag| *flag != Closed || !pending.is(ClosingCredit));
        }
        self.settled.insert(pending.id, is_post);
        self.update([debit, credit]);
        Ok(new)
    }

    fn accounts_of(&self, transfer: &Transfer) -> Result<(Account, Account), &'static str> {
        let debit = self.accounts.rows.get(&transfer.debit_account_id).ok_or("debit_account_not_found")?;
        let credit = self.accounts.rows.get(&transfer.credit_account_id).ok_or("credit_account_not_found")?;
        Ok((debit.clone(), credit.clone()))
    }

    fn update(&mut self, accounts: [Account; 2]) {
        for account in accounts {
            self.overwritten.extend(self.accounts.rows.insert(account.id, account));
        }
    }
}

/// What a post or void leaves at zero is taken from the pending transfer.
fn filled_in(given: &Transfer, pending: &Transfer) -> Transfer {
    let or = |given: u128, pending: u128| if given == 0 { pending } else { given };
    let means_all = if given.is(PostPendingTransfer) { u128::MAX } else { 0 };
    Transfer {
        debit_account_id: or(given.debit_account_id, pending.debit_account_id),
        credit_account_id: or(given.credit_account_id, pending.credit_account_id),
        amount: if given.amount == means_all { pending.amount } else { given.amount },
        user_data_128: or(given.user_data_128, pending.user_data_128),
        user_data_64: or(given.user_data_64, pending.user_data_64),
        user_data_32: or(given.user_data_32, pending.user_data_32),
        ledger: or(given.ledger, pending.ledger),
        code: or(given.code, pending.code),
        ..given.clone()
    }
}
