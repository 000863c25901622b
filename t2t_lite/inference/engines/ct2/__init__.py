"""The CTranslate2 engine, with the conversion of models to it and their lexical shortlists."""
