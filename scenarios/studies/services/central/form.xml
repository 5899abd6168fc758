<h:html xmlns="http://www.w3.org/2002/xforms" xmlns:h="http://www.w3.org/1999/xhtml" xmlns:entities="http://www.opendatakit.org/xforms/entities">
  <h:head>
    <model entities:entities-version="2022.1.0">
      <instance><data id="tree"><height/><meta><instanceID/><entity dataset="trees" id="" create=""><label/></entity></meta></data></instance>
      <bind nodeset="/data/height" type="string" entities:saveto="height"/>
    </model>
  </h:head>
</h:html>
