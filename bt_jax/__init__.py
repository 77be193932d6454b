"""Brain tumour classification in MRI, with explanations."""
