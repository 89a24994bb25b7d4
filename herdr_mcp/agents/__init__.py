"""Tasks, transcripts, dialogs, the conversational tools and outgoing notifications."""
