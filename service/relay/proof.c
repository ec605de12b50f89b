#include "outboxd/relay/proof.h"

enum {
    /* nats-server's shortest election timeout. Its leaders hear from their followers every second. */
    ELECTION_MS = 4000,
};

enum quorum_state quorum_take(struct quorum *quorum, const struct answer *answer)
{
#ifdef RELAY_MUTANT_CREDULOUS
    return answer->from_leader ? QUORUM_PROVEN : QUORUM_STALE;
#endif
    if (!answer->replicated)
        return QUORUM_PROVEN;
    if (quorum->answers++ == 0)
        quorum->first_ms = answer->answered_ms;
    if (answer->from_leader && answer->quorum_age_ms != PROOF_NEVER) {
        if (answer->quorum_age_ms > ELECTION_MS)
            return QUORUM_STALE;
        if (!quorum->strict)
            return QUORUM_PROVEN;
        /* A new leader can answer before it has applied what it inherited, so each must answer twice. */
        if (quorum->leader_ms == 0 || quorum->leader != answer->leader) {
            quorum->leader = answer->leader;
            quorum->leader_ms = answer->answered_ms;
        } else if (answer->asked_ms - answer->quorum_age_ms >= quorum->leader_ms) {
            return QUORUM_PROVEN;
        }
    }
    return answer->answered_ms - quorum->first_ms > ELECTION_MS ? QUORUM_STALE : QUORUM_WAITING;
}

enum quorum_state proof_of_end(const struct reading *reading)
{
#ifdef RELAY_MUTANT_SHORT_READ
    return QUORUM_PROVEN;
#endif
    if (!reading->replicated || reading->nothing_to_read || reading->reached >= reading->last_seq)
        return QUORUM_PROVEN;
    if (reading->repeats == 0)
        return QUORUM_WAITING;
    return reading->holes ? QUORUM_PROVEN : QUORUM_STALE;
}

enum ruling proof_judge(const struct evidence *evidence)
{
    enum site_state site = evidence->site;
#ifdef RELAY_MUTANT_ANY_SITE
    site = SITE_KNOWN;
#endif
    if (evidence->exists && evidence->finding != FOUND_LOSS) {
        bool recognised = evidence->finding == FOUND_RECEIPT || evidence->same_creation;
        return recognised || site != SITE_FOREIGN ? RULING_PASS : RULING_STRAY;
    }
    /* A store that was lost looks just like another system, so only the site tells them apart. */
    if (site == SITE_FOREIGN || (site == SITE_FIRST && evidence->outbox_used))
        return RULING_STRAY;
    if (!evidence->exists && !evidence->may_create)
        return RULING_MISSING;
    if (evidence->vote == VOTE_OPPOSED)
        return RULING_REFUTED;
    if (evidence->vote != VOTE_UNOPPOSED && (evidence->finding == FOUND_LOSS || evidence->seen_before))
        return RULING_ASK;
    if (!evidence->serving)
        return RULING_DEFER;
    return evidence->exists ? RULING_DECLARE : RULING_CREATE;
}
