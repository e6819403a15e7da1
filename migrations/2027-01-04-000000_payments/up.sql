-- Every primary key and unique index starts with the merchant, so that the tables can be distributed by it.
-- JSON is kept as text, since `jsonb` would not keep the bytes of stored answers. `payments.record` and `events.data`
-- are compressed.

-- A payment is decided on whole, so it is stored whole: `record` holds its operations, their history and their
-- answers. The other columns repeat what is searched for or constrained.
create table payments (
    merchant        text collate "C" not null,
    id              uuid not null,
    version         integer not null,
    -- Random for each commit, so that a writer whose acknowledgement was lost can recognise its own.
    write_id        bigint not null,
    created_at      timestamptz not null,
    due_at          timestamptz,
    -- These three are null for a payment that goes smoothly, so their indexes cost it nothing.
    doubt_since     timestamptz,
    review_since    timestamptz,
    -- Its last change, if that came more than a minute after it was created.
    revised_at      timestamptz,
    amount_captured bigint not null,
    -- By the refunds that semel let through, open ones included.
    amount_reserved bigint not null,
    customer_id     uuid,
    open_operations integer not null,
    -- Nothing is left to do but ask the provider, which is queued apart so that it delays nothing else.
    is_only_polled  boolean not null,
    -- It is due only if a first attempt's reply never comes. Nearly every payment is so for a moment, which would
    -- litter the indexes of due times and statuses, so these have a small index of their own instead.
    is_first_attempt boolean not null,
    holds_order     boolean not null,
    status          text collate "C" not null,
    provider        text collate "C" not null,
    order_id        text collate "C",
    reference       text collate "C",
    -- The provider's ids for its modifications and disputes.
    other_references text[] collate "C",
    -- The nodes with an attempt in flight.
    senders         bigint[] not null,
    record          bytea not null,
    primary key (merchant, id),
    constraint open_operations_have_a_due_time check (open_operations = 0 or due_at is not null),
    constraint refunds_stay_within_the_capture check (amount_reserved <= amount_captured)
);

-- A merchant that the statistics have not seen is taken to have no rows, and gets plans that read all of them.
alter table payments set (autovacuum_analyze_scale_factor = 0.01), alter record set statistics 0;

create unique index payments_one_live_per_order on payments (merchant, order_id) where holds_order;
create index payments_by_order on payments (merchant, order_id, created_at, id) where order_id is not null;
create index payments_by_customer on payments (merchant, customer_id, created_at, id) where customer_id is not null;
create index payments_by_reference on payments (merchant, reference) where reference is not null;
create index payments_by_time on payments (merchant, created_at, id);
-- Most payments succeed, so `payments_by_time` serves that status.
create index payments_by_status on payments (merchant, status, created_at, id)
    where status <> 'succeeded' and not is_first_attempt;
create index payments_due on payments (merchant, provider, is_only_polled, due_at)
    where due_at is not null and not is_first_attempt;
create index payments_in_first_attempt on payments (merchant) where is_first_attempt;
create index payments_in_doubt on payments (doubt_since) include (merchant, provider) where doubt_since is not null;
create index payments_in_review on payments (review_since, id) include (merchant) where review_since is not null;
create index payments_revised on payments (merchant, revised_at, id) where revised_at is not null;
create index payments_by_other_reference on payments using gin (other_references) where other_references is not null;

-- Each part of `payments_due` that any node has ever had in its settings.
create table queues (
    merchant text collate "C" not null,
    provider text collate "C" not null,
    is_polls boolean not null,
    primary key (merchant, provider, is_polls)
);

-- A copy of each refund as clients see it, for listing. It is written with its payment, which holds the truth.
create table refunds (
    merchant    text collate "C" not null,
    id          uuid not null,
    payment_id  uuid not null,
    created_at  timestamptz not null,
    customer_id uuid,
    status      text collate "C" not null,
    order_id    text collate "C",
    resource    text not null,
    primary key (merchant, id)
);

create index refunds_by_time on refunds (merchant, created_at, id);
create index refunds_by_payment on refunds (merchant, payment_id, created_at, id);
create index refunds_by_status on refunds (merchant, status, created_at, id);
create index refunds_by_order on refunds (merchant, order_id, created_at, id) where order_id is not null;
create index refunds_by_customer on refunds (merchant, customer_id, created_at, id) where customer_id is not null;

-- The only place for personal details, but for the answers stored under idempotency keys.
create table customers (
    merchant            text collate "C" not null,
    id                  uuid not null,
    created_at          timestamptz not null,
    updated_at          timestamptz not null,
    concurrency_token   text not null,
    name                text,
    email               text collate "C",
    provider_references text not null,
    primary key (merchant, id)
);

create index customers_by_time on customers (merchant, created_at, id);
create index customers_by_email on customers (merchant, email, created_at, id) where email is not null;

create table saved_methods (
    merchant    text collate "C" not null,
    customer_id uuid not null,
    provider    text collate "C" not null,
    token       text not null,
    -- When the payment that saved it was made, so that a slow checkout cannot replace a later one's card.
    paid_at     timestamptz not null,
    primary key (merchant, customer_id, provider),
    foreign key (merchant, customer_id) references customers on delete cascade
);

-- Every operation id ever used. It leads to its payment, or, if none came of it, holds the final answer.
create table operations (
    merchant   text collate "C" not null,
    id         uuid not null,
    payment_id uuid,
    stub       text,
    primary key (merchant, id),
    constraint a_payment_or_a_stub check ((payment_id is null) <> (stub is null))
);

create table idempotency_keys (
    merchant    text collate "C" not null,
    key         text collate "C" not null,
    expires_at  timestamptz not null,
    fingerprint bytea not null,
    -- Null where the answer is kept with an operation.
    answer      text,
    -- Whose details the answer holds, so that deleting the customer can erase them.
    customer_id uuid,
    primary key (merchant, key)
);

create index idempotency_keys_by_expiry on idempotency_keys (merchant, expires_at);
create index idempotency_keys_by_customer on idempotency_keys (merchant, customer_id) where customer_id is not null;

-- A writer holds its merchant's row until it commits, so positions follow commit order and a reader skips nothing.
create table event_counters (
    merchant text collate "C" primary key,
    position bigint not null
);

create table events (
    merchant   text collate "C" not null,
    position   bigint not null,
    nonce      bigint not null,
    created_at timestamptz not null,
    version    integer not null,
    kind       text not null,
    data       bytea not null,
    primary key (merchant, position)
);

-- The last event for which each endpoint's deliveries have been queued.
create table endpoints (
    merchant text collate "C" not null,
    name     text collate "C" not null,
    position bigint not null,
    primary key (merchant, name)
);

create table deliveries (
    merchant   text collate "C" not null,
    position   bigint not null,
    endpoint   text collate "C" not null,
    nonce      bigint not null,
    -- When it was queued, or last asked for again. Retries are counted from then.
    queued_at  timestamptz not null,
    due_at     timestamptz,
    status     text collate "C" not null,
    attempts   text not null,
    primary key (merchant, position, endpoint),
    constraint pending_deliveries_have_a_due_time check ((status = 'pending') = (due_at is not null))
);

alter table deliveries set (autovacuum_analyze_scale_factor = 0.01);

create index deliveries_due on deliveries (merchant, endpoint, due_at) where due_at is not null;
create index deliveries_by_status on deliveries (merchant, status, position, endpoint) where status <> 'delivered';

-- Verified webhooks from providers, from their acknowledgement until they have been weighed.
create table inbox (
    merchant    text collate "C" not null,
    id          uuid not null,
    received_at timestamptz not null,
    due_at      timestamptz not null,
    provider    text collate "C" not null,
    body        bytea not null,
    -- The only index, so that every statement reads a range of due times. Between vacuums, it is mostly dead entries.
    primary key (merchant, due_at, id)
);

-- Money that moved under our metadata, with no record here.
create table discrepancies (
    merchant     text collate "C" not null,
    reference    text collate "C" not null,
    provider     text collate "C" not null,
    operation_id uuid not null,
    created_at   timestamptz not null,
    detail       text not null,
    is_open      boolean not null default true,
    primary key (merchant, reference)
);

create index discrepancies_open on discrepancies (created_at) where is_open;
create index discrepancies_by_operation on discrepancies (merchant, operation_id);

-- How many events of each kind fell in each minute and each hour, counted up to each merchant's cursor.
create table tallies (
    merchant text collate "C" not null,
    minutes  integer not null,
    start    timestamptz not null,
    kind     text collate "C" not null,
    count    bigint not null,
    primary key (merchant, minutes, start, kind)
);

create table tally_cursors (
    merchant text collate "C" primary key,
    position bigint not null
);

create table pauses (
    merchant text collate "C" not null,
    provider text collate "C" not null,
    primary key (merchant, provider)
);

-- What operators did, but for what is in an operation's own history.
create table operator_log (
    merchant text collate "C" not null,
    id       uuid not null,
    at       timestamptz not null,
    operator text not null,
    action   text not null,
    primary key (merchant, id)
);

create index operator_log_by_time on operator_log (at);

create table nodes (
    id      bigint primary key,
    seen_at timestamptz not null
);
