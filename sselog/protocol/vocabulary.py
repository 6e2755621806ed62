"""The words that providers define in their requests, as opposed to words that callers choose."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PROVIDER_KEYS = _words("""
    action additionalProperties allowed_callers allowed_domains allowed_tools allowedFunctionNames
    annotations anthropic_beta anthropic_version anyOf args arguments audio authorization
    authorization_token background blocked_domains budget_tokens cache_control cachedContent
    call_id candidateCount category citations cited_text code codeExecution codeExecutionResult
    container content contents context context_management conversation custom data description
    detail disable_parallel_tool_use display edits effort enabled encrypted_content enum
    executableCode file file_data file_id file_url fileData filename fileUri format
    frequency_penalty frequencyPenalty function function_call function_declarations
    function_response functionCall functionCallingConfig functionDeclarations functionResponse
    functions generation_config generationConfig googleSearch headers id image_url include
    include_obfuscation include_thoughts include_usage includeThoughts inline_data inlineData input
    input_audio input_examples input_schema instructions is_error items json_schema labels language
    logit_bias logprobs max_completion_tokens max_output_tokens max_tokens max_tool_calls max_uses
    maxOutputTokens mcp_servers media_type messages metadata mime_type mimeType modalities mode
    model n name outcome output output_config output_format parallel_tool_calls parameters
    parameters_json_schema parametersJsonSchema parts phase prediction presence_penalty
    presencePenalty previous_response_id prompt prompt_cache_breakpoint prompt_cache_key
    prompt_cache_options prompt_cache_retention properties
    reasoning reasoning_content reasoning_effort refusal require_approval required response
    response_format responseJsonSchema responseMimeType responseModalities responseSchema role
    safety_identifier safetySettings schema seed server_label server_url service_tier signature
    source status stop stop_sequences stopSequences store stream stream_options strict summary
    system system_instruction systemInstruction temperature text thinking thinking_budget
    thinkingBudget thinkingConfig thinkingLevel thought thoughtSignature threshold title
    tool_call_id tool_calls tool_choice tool_use_id toolConfig tools top_k top_logprobs top_p topK
    topP truncation ttl type url urlContext user user_location variables verbosity
    web_search_options
""")

# What is under these is the caller's, whatever it is called.
CALLER_OWNED = _words("""
    args arguments headers input_examples labels logit_bias metadata properties response variables
""")

_EFFORTS = _words("none minimal low medium high xhigh max MINIMAL LOW MEDIUM HIGH")
_MEDIA = _words("""
    application/json application/pdf audio/mpeg audio/wav image/gif image/jpeg image/png image/webp
    text/plain video/mp4
""")
_MODALITIES = _words("text audio image TEXT AUDIO IMAGE")

ENUMS: dict[str, frozenset[str]] = {
    "role": _words("assistant developer function model system tool user"),
    "type": _words("""
        adaptive any array auto base64 boolean code_interpreter computer_call computer_call_output
        custom custom_tool_call custom_tool_call_output disabled document enabled ephemeral file
        file_search function function_call function_call_output image image_generation image_url
        input_audio input_file input_image input_text integer item_reference json_object
        json_schema mcp message none null number object output_text reasoning reasoning_text
        redacted_thinking refusal search_result server_tool_use string summary_text text thinking
        tool tool_result tool_use url web_search web_search_call web_search_preview
        web_search_tool_result ARRAY BOOLEAN INTEGER NUMBER OBJECT STRING
    """),
    "detail": _words("auto high low original"),
    "effort": _EFFORTS,
    "include": _words("reasoning.encrypted_content message.output_text.logprobs"),
    "media_type": _MEDIA,
    "mime_type": _MEDIA,
    "mimeType": _MEDIA,
    "modalities": _MODALITIES,
    "mode": _words("ANY AUTO NONE VALIDATED auto required"),
    "reasoning_effort": _EFFORTS,
    "responseMimeType": _MEDIA,
    "responseModalities": _MODALITIES,
    "service_tier": _words("auto default flex priority scale standard_only"),
    "status": _words("cancelled completed failed in_progress incomplete queued"),
    "summary": _words("auto concise detailed"),
    "thinkingLevel": _EFFORTS,
    "tool_choice": _words("auto none required"),
    "truncation": _words("auto disabled"),
    "verbosity": _EFFORTS,
}

# With the levels and endings that agents log.
ALL_ENUM_VALUES = frozenset().union(
    *ENUMS.values(), _words("critical debug error info interrupted length ok stop timeout warning")
)
