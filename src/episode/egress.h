/* The supervisor's side of the network, secrets and host tools.
 *
 *   candidate ──▶ listener in the cell ──accept──▶ supervisor ──descriptor──▶ broker ──▶ server
 *                                                      ◀── may I? ──────────────┘
 *
 * The cell has only its loopback. A granted name resolves there to a stand-in address, and a
 * granted address is made local. The supervisor listens on it, judges each connection and hands it
 * to the broker, which asks again before each request and before any bytes go out. So every
 * decision is made here, by the process that drains the read watch, and none of the bytes pass
 * through it.
 *
 * Nothing is made until the candidate first reaches for it, and with nothing granted there is no
 * broker: an episode that never uses the network pays no system call for any of this. */
#pragma once

#include "base/loop.h"
#include "control/plan.h"
#include "control/policy.h"
#include "episode/notices.h"
#include "episode/reads.h"

struct egress;

/* The episode that an egress serves. */
struct egress_owner {
    void *context;
    struct loop *loop;
    struct reads *reads;
    const struct policies *policies;
    int (*make_socket)(void *context, int domain, int type); /* in the cell's network namespace */
    /* Judges by the policies, writes the ledger and takes any fallback. */
    bool (*allows)(void *context, const char *tool, json_t *arguments);
    void (*deny)(void *context, const char *sink, const char *reason);
    void (*revoked)(void *context, const char *secret);
};

/* Draws the handles and starts the broker, before the cell is built. Close it even on failure. */
bool egress_open(struct arena *arena, const struct plan *plan, const struct egress_owner *owner,
                 struct egress **egress, struct error *error);
/* A command's `env` with handles in place of `secret:NAME`, after the variables that make clients
 * trust the certificates. A secret that is not granted, or is revoked, is an error. */
bool egress_variables(struct arena *arena, const struct egress *egress, const struct variables *env,
                      struct variables *given, struct error *error);
/* The certificates that the cell should trust, as PEM. Absent if it has no destination. */
struct bytes egress_certificates(const struct egress *egress);

/* Once the cell is built, and before its first command. */
bool egress_attach(struct egress *egress, struct error *error);

/* For notices. The candidate can still change the address, so this only records, refuses, or makes
 * a listener whose connections are judged when they are accepted. */
int egress_notice(void *egress, const struct attempt *attempt);
/* After each command: records what could not be known for a refusal until then. */
void egress_settle(struct egress *egress);

/* From now on, the secret's handle is rejected. False if it is not a live one of this episode. */
bool egress_revoke(struct egress *egress, const char *secret);
/* Once every process in the cell is dead: lets what they had sent go out, for a moment at most, and
 * then ends the broker and revokes every handle. Takes NULL, and may be repeated. */
void egress_close(struct egress *egress);
