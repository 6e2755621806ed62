"""What each stop reason means. There is one table, because gateways pass on each other's words."""

UNKNOWN = "unknown"  # the outcome for a reason that is not here, and for an end that was not seen

_REASONS = {
    "complete": """
        stop tool_calls function_call eos eos_token end_turn stop_sequence tool_use pause_turn
        compaction completed requires_action idle steered tool-calls success interrupt
        input-required auth-required load unload STOP COMPLETE STOP_SEQUENCE TOOL_CALL FINISH
        FINISHED STOP_CRITERIA_MET
    """,
    "length": """
        length model_length max_tokens model_context_window_exceeded max_output_tokens max_messages
        reasoning_deadline_exceeded incomplete budget_exceeded requires_continuation
        LENGTH MAX_TOKENS CONTINUATION ERROR_LIMIT
    """,
    "refused": """
        content_filter content-filter content_filtered guardrail_intervened refusal rejected
        sensitive SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY
        IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION ESCALATION MODEL_ARMOR JAILBREAK ERROR_TOXIC
        CONTENT_FILTERED
    """,
    "error": """
        error abort failed insufficient_system_resource network_error server_timeout
        schema_enforcement_failed repetition malformed_model_output malformed_tool_use
        MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE
        MISSING_THOUGHT_SIGNATURE TOO_MANY_TOOL_CALLS UNEXPECTED_TOOL_CALL PUP_LIMITED_DISABLED
        retries_exhausted NO_IMAGE IMAGE_OTHER OTHER ERROR TIMEOUT
    """,
    "aborted": "interrupted",  # at the client's wish
    "truncated": "cancelled canceled USER_CANCEL",
    "unfinished": "queued in_progress submitted working",  # the work goes on in the background
}

OUTCOMES = {reason: outcome for outcome, words in _REASONS.items() for reason in words.split()}
